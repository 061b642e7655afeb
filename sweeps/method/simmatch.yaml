label: SimMatch
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.simmatch.SimMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_declares_:
  position: 34
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [2], labelled: [1]}
  check: {threshold: 0.3}

strong_view: ${default:SimMatchSettings}
ema_momentum: ${default:SimMatchSettings}
unlabelled_weight: ${default:SimMatchSettings}
threshold: ${default:SimMatchSettings}
# Similarities between embeddings are divided by this.
temperature: ${default:SimMatchSettings}
smoothing: ${default:SimMatchSettings}
# A labelled image's stored embedding is updated with this momentum at each visit.
bank_momentum: ${default:SimMatchSettings}
# For this first share of the run, there is no smoothing and no instance term.
warmup_share: ${default:SimMatchSettings}
# This weights the term that makes two views agree on the nearest labelled images.
instance_weight: ${default:SimMatchSettings}
