label: Linear probe
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.linear_probe.LinearProbe
version: 1
_search_: {sharpening: {low: 1.0, high: 4.0}, weight_decay: {factor: 10}}
_declares_:
  position: 59
  report: {tuning_trials: 2, section: stress, ours: true}
  cost: {encoding_gflop: 0.01} # It encodes nothing, and its fit costs about this much an image.
  budget: {steps: null}
  samples: false

folds: ${default:ProbeSettings}
rounds: ${default:ProbeSettings}
sharpening: ${default:ProbeSettings}
weight_decay: ${default:ProbeSettings}
# If this is true, a candidate set may lack the true class.
doubt_sets: true
# If this is true, an image counts for nothing where its neighbours' labels seem drawn by lot.
find_strays: true
