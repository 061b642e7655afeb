"""Asking SLURM, through its own commands. Nothing here knows what a cell is."""
