"""From a plan to its results, on this machine or on SLURM: what `sweep` and `train -m` share."""
