label: CoMatch
position: 32
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.comatch.CoMatch
version: 1
_report_: {section: table3}
_check_: {threshold: 0.3}
_cost_: {trained: [3], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
threshold: 0.95
graph_threshold: 0.8
temperature: 0.2
smoothing: 0.1
bank_size: 2560
warmup_share: 0.0009765625
contrastive_weight: 1.0
