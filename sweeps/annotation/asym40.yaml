label: Asym-40%
position: 2
kind: noisy
_target_: delta_core.corruptions.asymmetric
rate: 0.4
flips: ${dataset.flips}
