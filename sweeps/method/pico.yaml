label: PiCO
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.pico.PiCO
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], contrastive_weight: {factor: 4}}
_declares_:
  position: 23
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], frozen: [1]}

strong_view: ${default:PiCOSettings}
# This weights the contrastive term.
contrastive_weight: ${default:PiCOSettings}
# Similarities between embeddings are divided by this.
temperature: ${default:PiCOSettings}
# The queue holds this many embeddings. `quick` and `small` shrink it with the batch.
queue_size: ${default:PiCOSettings}
# This is the momentum of the network that fills the queue.
key_momentum: ${default:PiCOSettings}
# Each image updates its class's prototype with this momentum.
prototype_momentum: ${default:PiCOSettings}
# For this first share of the run, the targets stay uniform, and an image's only positive is itself.
warmup_share: ${default:PiCOSettings}
# An image's target is updated with this momentum at the start of the run.
first_phi: ${default:PiCOSettings}
# That momentum falls to this by the end.
last_phi: ${default:PiCOSettings}
