family: wide_resnet
_target_: baselines.diffusion.sieve.Sieve
version: 1
_cost_: {trained: [1], networks: 1}
# This weights the term that rewards confident predictions. It is the source's beta.
confidence_weight: 2.0
# For this first share of the run, that weight is 0 and every label is kept.
warmup_share: 0.1
# The weight then rises over this share of the run.
ramp_share: 0.3
