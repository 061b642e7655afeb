# These values are the form in the PLENCH benchmark, which suits any network. The published values
# belong to two particular networks, and the profile `paper` has them.

label: IDGP
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.idgp.IDGP
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], ramp_share: {factor: 2}}
_declares_:
  position: 22
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [2, strong_copies, strong_copies], optimised: 2}

# PLENCH's form, made for any backbone. The profile `paper` has the published one.
strong_view: ${default:IDGPSettings}
# Each image gets this many strong views beside its weak one, and the losses are summed over all.
strong_copies: ${default:IDGPSettings}
# Network f trains alone for this share of the run, and then g for as long.
warmup_share: ${default:IDGPSettings}
# After that, the terms that hold each network near its earlier outputs set in over this share of
# the run.
ramp_share: ${default:IDGPSettings}
# The logits of f are divided by this.
f_temperature: ${default:IDGPSettings}
# The logits of g are divided by this.
g_temperature: ${default:IDGPSettings}
# This weights f's loss on its own earlier predictions.
alpha: ${default:IDGPSettings}
# This weights f's loss on the targets that g implies.
beta: ${default:IDGPSettings}
# This weights g's loss on the candidate sets and on f's prediction.
gamma: ${default:IDGPSettings}
# This weights g's loss on its own earlier outputs.
theta: ${default:IDGPSettings}
# This is g's learning rate. By default it is f's.
g_lr: ${default:IDGPSettings}
# This is g's weight decay. By default it is f's.
g_weight_decay: ${default:IDGPSettings}
