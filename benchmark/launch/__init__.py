"""Running cells: one in this process, many in a local pool, or each as a SLURM job."""
