label: Dash
position: 31
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.dash.Dash
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], unlabelled_weight: {factor: 4}}
_report_: {section: table3}
_check_: {least_threshold: 1.3}
_cost_: {trained: [2], labelled: [1]}
strong_view: randaugment
ema_momentum: 0.999
unlabelled_weight: 1.0
# For this first share of the run, only labelled images are used.
warmup_share: 0.00195
# The threshold falls each time this share of the remaining steps has passed.
stage_share: 0.009765625
# It is then divided by this.
gamma: 1.27
# It never falls below this.
least_threshold: 0.05
# Pseudo-labels are sharpened with this temperature until the threshold is at its lowest.
temperature: 0.5
