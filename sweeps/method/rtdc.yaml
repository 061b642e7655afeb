label: RTDC
position: 46
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.rtdc.RTDC
version: 1
_report_: {section: table2}
_check_: {switch_share: 0.7}
_cost_: {trained: [1]}
kappa: 196.0
class_prior: null
augment: null
switch_share: 0.5
momentum: 0.9
