# `site=slurm` runs each cell as a job. The job's settings are those of hydra-submitit-launcher, and
# the main ones are below. The command line wins over a method's `launcher`, which wins over the
# site's file. `submitit_folder` has no effect.

# This is all that the file sets.
scheduler: slurm

# The default is the shell's `SBATCH_PARTITION`. Likewise `account` and `qos` follow
# `SBATCH_ACCOUNT` and `SBATCH_QOS`. Other `SBATCH_` variables and `SLURM_CLUSTERS` are ignored.
# hydra.launcher.partition: null
# The default is `gpu:a100:1`, or none with `device=cpu`. It is case-sensitive. Setting
# `gpus_per_node` or `gpus_per_task` removes it; add `constraint=a100` if your cluster picks cards
# that way. A count of GPUs is raised to one for each task. Several tasks ask by node even with
# `gpus_per_task`, since NCCL fails if they cannot see each other's GPUs.
# hydra.launcher.gres: null
# A cell's `world_size` tasks are spread evenly over this many nodes. The default is 1, or what
# `tasks_per_node` leaves.
# hydra.launcher.nodes: null
# The default is 1.5 times the cell's estimate plus 20 minutes, up to 48 hours or the partition's
# limit. With no estimate it is 24 hours. A value above the partition's limit is refused. Only
# `doctor` checks the limit of an account or a named QOS.
# hydra.launcher.timeout_min: null
# The default for each task is 8, more for large checkpoints and data, and 32 with no estimate.
# `null`, `mem_per_cpu` or `mem_per_gpu` removes it.
# hydra.launcher.mem_gb: null
# The default is 2, or `threads` if that is more.
# hydra.launcher.cpus_per_task: null
# A job saves this many seconds before its time limit. The default is 300, or a quarter of a short
# job's time.
# hydra.launcher.signal_delay_s: null
# A job requeues itself at most this often. The default is 20, or enough for three times the cell's
# estimate.
# hydra.launcher.max_num_timeout: null
# This goes before each job's name.
# hydra.launcher.name: null
# This is the same as `max_jobs`.
# hydra.launcher.array_parallelism: null
# The default is true, so a job has one log.
# hydra.launcher.stderr_to_stdout: null
# These shell lines run first. Write `$HOME` without braces, since Hydra would interpret them.
# hydra.launcher.setup: null
# These further options go to sbatch, such as `{mail-type: FAIL}`.
# hydra.launcher.additional_parameters: null
