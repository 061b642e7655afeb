label: Dash
position: 31
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.dash.Dash
version: 1
_report_: {section: table3}
_check_: {least_threshold: 1.3}
_cost_: {trained: [2], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
warmup_share: 0.00195
stage_share: 0.009765625
gamma: 1.27
least_threshold: 0.05
temperature: 0.5
