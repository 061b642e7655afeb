"""Grids of cells in, tables out. The commands are the modules `sweep`, `train`, `status`, `report`."""
