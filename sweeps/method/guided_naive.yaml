# This is the control of `guided`. Its head learns the labels as they were given.

label: Guided-naive (ours)
position: 62
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.guided.GuidedNaive
version: 1
_search_: {lr: {factor: 4}, guidance: {factor: 2}}
_report_: {ours: true}
_models_: [generator]
_budget_: {steps: 1000, batch_size: 128}
_after_training_: [guidance]
_cost_: {encoding_gflop: 9.0, sampler_step_gflop: 16.0}
# This is an unconditional `diffusers` pipeline with DDPM's schedule. Your images must have its size
# and channels.
generator: google/ddpm-cifar10-32
# This weights the head's gradient, and 1 is Bayes' rule. Changing it does not retrain.
guidance: 4.0
# The head learns from this many noised copies of each training image.
draws: 2
# This is the width of the head's hidden layer.
width: 256
# This is the head's dropout probability.
dropout: 0.3
# This is the head's learning rate.
lr: 0.002
# This is the head's weight decay.
weight_decay: 1.0
