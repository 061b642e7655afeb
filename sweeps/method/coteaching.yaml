label: Co-teaching
position: 12
takes: [clean, noisy]
family: classifier
_target_: baselines.noisy.coteaching.CoTeaching
version: 1
_cost_: {trained: [2], optimised: 2}
_told_: the noise rate
noise_rate: ${oc.select:annotation.rate,null}
ramp_share: 0.045
late_beta1: 0.1
