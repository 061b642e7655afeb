# These settings say where and how cells run. None of them enters a cell's ids. Type them, or put
# those that differ in a site file of your own (docs/slurm.md has one).
#
# `threads`, `precision`, `deterministic`, `micro_batch` and `compile` affect rounding, so a resumed
# cell keeps the values that it started with.

# Cells run on this machine with `local`, or as jobs with `slurm`.
scheduler: local
# Each cell gets a folder here. On SLURM, the path cannot hold `%`, `:` or a backslash.
results_dir: results
# Tables and figures are written here.
reports_dir: reports
# This holds judges, weights, features and converted images. The default on Linux is
# `~/.cache/delta-bench`.
cache_dir: null
# Datasets are read from here, without unpacking. The default is `data` in `cache_dir`, which also
# takes the downloads if `data_dir` is read-only.
data_dir: null
# The choices are `auto`, `cpu`, `cuda` and `cuda:N`.
device: auto
# Training and a frozen encoder use `float32` or `bfloat16`, and `auto` takes the second where the
# hardware has it. Features are cached apart for each. Sampling and metrics are always in float32.
precision: auto
# This makes a resumed run exact on a GPU too, at some cost in speed.
deterministic: false
# Each cell gets this many CPU threads. With `profile=pretrained`, the default is every core, or
# `OMP_NUM_THREADS` if that is fewer.
threads: 1
# This many processes share each cell, with a GPU each or on the CPU. It changes only the rounding,
# so a cell may resume with another number.
world_size: 1
# This many cells run at once on this machine. The default is as many as fill the GPUs, or the cores.
# `OMP_NUM_THREADS` limits the cores that it counts.
workers: null
# At most this many cells run at once, here or on SLURM.
max_jobs: null
# This many images of a batch are in memory at once. The default is as many as fit.
micro_batch: null
# This trains through `torch.compile`. If compiling fails, the cell warns and goes on without it.
compile: false
# This is the time between checkpoints. The default is 20, or more if saving would take over 1% of
# the time.
checkpoint_seconds: null
# `log.jsonl` gets a line after this many steps.
log_every_steps: 50
# Those lines, and a grid of samples now and then, are also written as TensorBoard's events.
tensorboard: true
# If this is set, a diffusion model's `labels.csv` covers only so many evenly spaced training images.
# That saves time and changes no metric. `+grid=table1` sets 2,000, unless you type another value.
review_images: null
# If this is false, a missing file is an error that says where to put it. A download gives up after
# 30 seconds of silence, with the same error.
download: true
# If this address is set, each file of the datasets and of Inception is fetched from
# `ADDRESS/FILE_NAME`.
mirror: null
# This names Inception's weights, if you have them already.
inception_file: null
# This names a folder with DINOv2's `config.json` and `model.safetensors`.
dinov2_dir: null
# The job that writes the report asks for no GPU. Name a partition for it if the cells' partition
# insists on one.
report_partition: null
# Estimates assume that a GPU trains at this speed. It is a guess for an A100, whose peak is 312.
# Unless you set this and the next, a `gpu_report.json` in `results_dir` replaces them.
bfloat16_tflops: 100.0
# Estimates assume that a GPU evaluates at this speed. It is a guess for an A100, whose peak is
# 19.5.
float32_tflops: 15.0
