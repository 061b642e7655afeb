# A SLURM job a cell. A lab's own file starts with `defaults: [slurm, _self_]` and adds any of
# local.yaml's keys, and any of hydra-submitit-launcher's under `hydra: launcher:`.
# docs/slurm.md says what a job asks for where nothing is set: one A100, and time to suit the cell.
scheduler: slurm
