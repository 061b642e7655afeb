label: SoftMatch
position: 35
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.softmatch.SoftMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], unlabelled_weight: {factor: 4}}
_report_: {section: table3}
_cost_: {trained: [2], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
# This is the momentum of the running mean and variance of the confidences.
statistics_momentum: 0.999
# The Gaussian weight is this many times narrower than the spread of the confidences.
n_sigma: 2.0
