label: Probe
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.probe.Probe
version: 2
_search_: {sharpening: {low: 1.0, high: 4.0}, weight_decay: {factor: 10}}
_declares_:
  position: 60
  report: {section: table3, ours: true}
  cost: {encoding_gflop: 6.6}
  budget: {steps: null}
  models: [encoder]
  samples: false

# This is any image model of the `transformers` library.
encoder: facebook/dinov2-small
# The encoder sees each image at this size, whatever `resolution` is. To clean labels it sees the
# whole picture, and otherwise the central square.
side: ${default:ProbeSettings}
# The images are split into this many groups, each predicted from the others.
folds: ${default:ProbeSettings}
# The posteriors are updated this many times.
rounds: ${default:ProbeSettings}
# The predictions are raised to this power.
sharpening: ${default:ProbeSettings}
# This penalty on the head's squared weights is divided by the number of classes.
weight_decay: ${default:ProbeSettings}
