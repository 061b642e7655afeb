"""Running many cells on SLURM: a job a cell, and one for the report."""
