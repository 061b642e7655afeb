# Where and how cells run. Nothing here enters a cell's ids. Your own site file need only hold
# what differs from this one.
results_dir: results
reports_dir: reports
cache_dir: null # null: the user's cache folder
data_dir: null # null: data/ in cache_dir
device: auto # auto, cpu, cuda or cuda:N
precision: auto # auto, float32 or bfloat16; auto takes bfloat16 where the hardware has it
deterministic: false # exact resume on a GPU too, at some cost in speed
threads: 1 # a cell
workers: null # null: one a GPU, or the cores divided by `threads`
checkpoint_seconds: 20.0
log_every_steps: 50
