# Where and how cells run. Nothing here enters a cell's ids. Your own site file need only hold
# what differs from this one.
scheduler: local # or slurm
results_dir: results
reports_dir: reports
cache_dir: null # null: the user's cache folder
data_dir: null # null: data/ in cache_dir
device: auto # auto, cpu, cuda or cuda:N
precision: auto # auto, float32 or bfloat16; auto takes bfloat16 where the hardware has it
deterministic: false # exact resume on a GPU too, at some cost in speed
threads: 1 # a cell
workers: null # null: one a GPU, or the cores divided by `threads`
max_jobs: null # the most cells that run at once, here or on SLURM
micro_batch: null # images of a batch that are in memory at once; null: as many as fit
compile: false # torch.compile the networks for training
checkpoint_seconds: null # null: 20, or as many as keep saving to 1% of the time
log_every_steps: 50
download: true # false: a missing file is an error, with no attempt to fetch it
mirror: null # an address that serves the datasets' and Inception's files under their own names
inception_file: null # Inception's weights, if you have them
dinov2_dir: null # a folder with DINOv2's config.json and model.safetensors
report_partition: null # for the job that writes the report, where the cells' partition insists on a GPU
# What estimates take a GPU to sustain. These are assumptions for an A100, whose peaks are 312 and 19.5.
bfloat16_tflops: 100.0
float32_tflops: 15.0
