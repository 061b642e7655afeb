family: wide_resnet
_target_: baselines.diffusion.sieve.Sieve
version: 1
_cost_: {trained: [1], networks: 1}
confidence_weight: 2.0
warmup_share: 0.1
ramp_share: 0.3
