label: Labelled only
position: 30
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.labelled_only.LabelledOnly
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_report_: {section: table3}
_cost_: {trained: [], labelled: [1]}
ema_momentum: 0.999
