family: noise_level
_target_: baselines.diffusion.tdsm_classifier.LearnedTransition
version: 1
_cost_: {trained: [1], networks: 1}
start_logit: -2.0
volume_weight: 0.0001
