# These values are the form in the PLENCH benchmark, which suits any network. The published values
# belong to two particular networks, and the profile `paper` has them.

label: IDGP
position: 22
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.idgp.IDGP
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], ramp_share: {factor: 2}}
_report_: {section: table3}
_cost_: {trained: [2, strong_copies, strong_copies], optimised: 2}
# PLENCH's form, made for any backbone. The profile `paper` has the published one.
strong_view: autoaugment
# Each image gets this many strong views beside its weak one, and the losses are summed over all.
strong_copies: 0
# Network f trains alone for this share of the run, and then g for as long.
warmup_share: 0.03
# After that, the terms that hold each network near its earlier outputs set in over this share of
# the run.
ramp_share: 0.2
# The logits of f are divided by this.
f_temperature: 1.0
# The logits of g are divided by this.
g_temperature: 1.0
# This weights f's loss on its own earlier predictions.
alpha: 1.0
# This weights f's loss on the targets that g implies.
beta: 1.0
# This weights g's loss on the candidate sets and on f's prediction.
gamma: 1.0
# This weights g's loss on its own earlier outputs.
theta: 1.0
# This is g's learning rate. By default it is f's.
g_lr: null
# This is g's weight decay. By default it is f's.
g_weight_decay: null
