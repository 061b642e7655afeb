label: CoMatch
position: 32
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.comatch.CoMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_report_: {section: table3}
_check_: {threshold: 0.3}
_cost_: {trained: [3], labelled: [1]}
# This is the strong augmentation.
strong_view: randaugment
# This is the momentum of the averaged weights, which are the ones evaluated.
ema_momentum: 0.999
# This weights the loss on pseudo-labels.
unlabelled_weight: 1.0
# A pseudo-label is used only if its probability reaches this.
threshold: 0.95
# Two images are neighbours if their pseudo-labels are at least this similar.
graph_threshold: 0.8
# Similarities between embeddings are divided by this.
temperature: 0.2
# This share of a pseudo-label comes from the neighbours.
smoothing: 0.1
# The memory bank holds this many images. `quick` and `small` shrink it with the batch.
bank_size: 2560
# For this first share of the run, there is no smoothing.
warmup_share: 0.0009765625
# This weights the contrastive term.
contrastive_weight: 1.0
