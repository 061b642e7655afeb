label: PiCO
position: 23
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.pico.PiCO
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], contrastive_weight: {factor: 4}}
_report_: {section: table3}
_cost_: {trained: [1], frozen: [1]}
strong_view: pico_strong
# This weights the contrastive term.
contrastive_weight: 0.5
# Similarities between embeddings are divided by this.
temperature: 0.07
# The queue holds this many embeddings. `quick` and `small` shrink it with the batch.
queue_size: 8192
# This is the momentum of the network that fills the queue.
key_momentum: 0.999
# Each image updates its class's prototype with this momentum.
prototype_momentum: 0.99
# For this first share of the run, the targets stay uniform, and an image's only positive is itself.
warmup_share: 0.00125
# An image's target is updated with this momentum at the start of the run.
first_phi: 0.95
# That momentum falls to this by the end.
last_phi: 0.8
