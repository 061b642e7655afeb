"""Grids of cells in, tables out. docs/architecture.md follows one cell through the packages."""

from benchmark import deprecations

deprecations.install()
