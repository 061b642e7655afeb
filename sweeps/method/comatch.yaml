label: CoMatch
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.comatch.CoMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_declares_:
  position: 32
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [3], labelled: [1]}
  check: {threshold: 0.3}

# This is the strong augmentation.
strong_view: ${default:CoMatchSettings}
# This is the momentum of the averaged weights, which are the ones evaluated.
ema_momentum: ${default:CoMatchSettings}
# This weights the loss on pseudo-labels.
unlabelled_weight: ${default:CoMatchSettings}
# A pseudo-label is used only if its probability reaches this.
threshold: ${default:CoMatchSettings}
# Two images are neighbours if their pseudo-labels are at least this similar.
graph_threshold: ${default:CoMatchSettings}
# Similarities between embeddings are divided by this.
temperature: ${default:CoMatchSettings}
# This share of a pseudo-label comes from the neighbours.
smoothing: ${default:CoMatchSettings}
# The memory bank holds this many images. `quick` and `small` shrink it with the batch.
bank_size: ${default:CoMatchSettings}
# For this first share of the run, there is no smoothing.
warmup_share: ${default:CoMatchSettings}
# This weights the contrastive term.
contrastive_weight: ${default:CoMatchSettings}
