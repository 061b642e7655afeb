family: noise_level
_target_: baselines.diffusion.tdsm_classifier.LearnedTransition
version: 1
_declares_:
  cost: {trained: [1], networks: 1}

# Each flip starts at this logit, before the matrix's rows are normalised.
start_logit: ${default:LearnedSettings}
# This weights the penalty on the matrix's volume.
volume_weight: ${default:LearnedSettings}
