family: noise_level
_target_: baselines.diffusion.tdsm_classifier.LearnedTransition
version: 1
_cost_: {trained: [1], networks: 1}
# Each flip starts at this logit, before the matrix's rows are normalised.
start_logit: -2.0
# This weights the penalty on the matrix's volume.
volume_weight: 0.0001
