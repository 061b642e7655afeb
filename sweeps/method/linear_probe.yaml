label: Linear probe
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.linear_probe.LinearProbe
version: 1
_search_: {sharpening: {low: 1.0, high: 4.0}, weight_decay: {factor: 10}}
_declares_:
  position: 59
  report: {tuning_trials: 18, section: stress, ours: true}
  cost: {networks: 0}
  budget: {steps: null}
  samples: false

folds: ${default:ProbeSettings}
rounds: ${default:ProbeSettings}
sharpening: ${default:ProbeSettings}
weight_decay: ${default:ProbeSettings}
# If this is true, a candidate set starts as those of its classes that its neighbours' labels allow.
ask_neighbours: ${default:TeacherSettings}
# If this is true, a candidate set may lack the true class.
doubt_sets: ${default:TeacherSettings}
# If this is true, an image counts for nothing where its neighbours' labels seem drawn by lot.
find_strays: ${default:TeacherSettings}
