family: noise_level
_target_: baselines.diffusion.tdsm_classifier.KnownTransition
version: 1
_declares_:
  side_information: the transition matrix
  cost: {trained: [1], networks: 1}

# This is the probability of a flip, which is taken from the annotation.
noise_rate: ${delta_bench.flip_rate:${annotation}}
# These are the annotation's pairs of classes. Without them the noise is symmetric.
flips: ${oc.select:annotation.flips,null}
# This replaces those two, with a row for each true class. People's labels need it, or else
# `tdsm_learned`.
matrix: ${default:KnownSettings}
