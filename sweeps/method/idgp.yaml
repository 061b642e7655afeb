label: IDGP
position: 22
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.idgp.IDGP
version: 1
_report_: {section: table3}
_cost_: {trained: [2, strong_copies, strong_copies], optimised: 2}
# PLENCH's form, made for any backbone. The profile `paper` has the published one.
strong_view: autoaugment
strong_copies: 0
warmup_share: 0.03
ramp_share: 0.2
f_temperature: 1.0
g_temperature: 1.0
alpha: 1.0
beta: 1.0
gamma: 1.0
theta: 1.0
g_lr: null
g_weight_decay: null
