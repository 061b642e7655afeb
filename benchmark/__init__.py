"""Grids of cells go in, and tables come out. docs/architecture.md explains the packages."""
