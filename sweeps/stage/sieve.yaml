family: wide_resnet
_target_: baselines.diffusion.sieve.Sieve
version: 1
_declares_:
  cost: {trained: [1], networks: 1}

# This weights the term that rewards confident predictions. It is the source's beta.
confidence_weight: ${default:SieveSettings}
# For this first share of the run, that weight is 0 and every label is kept.
warmup_share: ${default:SieveSettings}
# The weight then rises over this share of the run.
ramp_share: ${default:SieveSettings}
