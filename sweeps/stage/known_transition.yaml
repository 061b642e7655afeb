family: noise_level
_target_: baselines.diffusion.tdsm_classifier.KnownTransition
version: 1
_side_information_: the transition matrix
_cost_: {trained: [1], networks: 1}
noise_rate: ${delta_bench.flip_rate:${annotation}}
flips: ${oc.select:annotation.flips,null}
matrix: null
