# The control of `guided`. docs/photographs.md explains the settings, and how they were chosen.
label: Guided-naive (ours)
position: 62
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.guided.GuidedNaive
version: 1
_report_: {ours: true}
_models_: [generator]
_budget_: {steps: 1000, batch_size: 128}
_after_training_: [guidance]
_cost_: {encoding_gflop: 9.0, sampler_step_gflop: 16.0}
generator: google/ddpm-cifar10-32
guidance: 4.0
draws: 2
width: 256
dropout: 0.3
lr: 0.002
weight_decay: 1.0
