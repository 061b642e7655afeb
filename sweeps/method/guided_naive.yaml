# This is the control of `guided`. Its head learns the labels as they were given.

label: Guided-naive
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.guided.GuidedNaive
version: 1
_search_: {lr: {factor: 4}, guidance: {factor: 2}}
_declares_:
  position: 62
  report: {ours: true}
  cost: {encoding_gflop: 9.0, sampler_step_gflop: 16.0}
  budget: {steps: 1000, batch_size: 128}
  after_training: [guidance]
  models: [generator]

# This is an unconditional `diffusers` pipeline with DDPM's schedule. Your images must have its size
# and channels.
generator: google/ddpm-cifar10-32
# This weights the head's gradient, and 1 is Bayes' rule. Changing it does not retrain.
guidance: ${default:GuidedSettings}
# The head learns from this many noised copies of each training image.
draws: ${default:GuidedSettings}
# This is the width of the head's hidden layer.
width: ${default:GuidedSettings}
# This is the head's dropout probability.
dropout: ${default:GuidedSettings}
# This is the head's learning rate.
lr: ${default:GuidedSettings}
# This is the head's weight decay.
weight_decay: ${default:GuidedSettings}
