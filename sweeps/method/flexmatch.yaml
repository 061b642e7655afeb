label: FlexMatch
position: 33
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.flexmatch.FlexMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_report_: {section: table3}
_check_: {threshold: 0.3}
_cost_: {trained: [2], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
threshold: 0.95
