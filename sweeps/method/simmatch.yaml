label: SimMatch
position: 34
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.simmatch.SimMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_report_: {section: table3}
_check_: {threshold: 0.3}
_cost_: {trained: [2], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
threshold: 0.95
# Similarities between embeddings are divided by this.
temperature: 0.1
smoothing: 0.1
# A labelled image's stored embedding is updated with this momentum at each visit.
bank_momentum: 0.7
# For this first share of the run, there is no smoothing and no instance term.
warmup_share: 0.0009765625
# This weights the term that makes two views agree on the nearest labelled images.
instance_weight: 1.0
