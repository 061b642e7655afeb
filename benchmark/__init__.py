"""Grids of cells in, tables out. The commands are `sweep`, `train`, `status`, `report`, `data`."""
