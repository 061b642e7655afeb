label: Dash
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.dash.Dash
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], unlabelled_weight: {factor: 4}}
_declares_:
  position: 31
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [2], labelled: [1]}
  check: {least_threshold: 1.3}

strong_view: ${default:DashSettings}
ema_momentum: ${default:DashSettings}
unlabelled_weight: ${default:DashSettings}
# For this first share of the run, only labelled images are used.
warmup_share: ${default:DashSettings}
# The threshold falls each time this share of the remaining steps has passed.
stage_share: ${default:DashSettings}
# It is then divided by this.
gamma: ${default:DashSettings}
# It never falls below this.
least_threshold: ${default:DashSettings}
# Pseudo-labels are sharpened with this temperature until the threshold is at its lowest.
temperature: ${default:DashSettings}
