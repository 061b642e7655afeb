label: Probe (ours)
position: 60
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.probe.Probe
version: 1
_search_: {sharpening: {low: 1.0, high: 4.0}, weight_decay: {factor: 10}}
_report_: {section: table3, ours: true}
_models_: [encoder]
_budget_: {steps: null}
_samples_: false
_cost_: {encoding_gflop: 6.6}
# This is any image model of the `transformers` library.
encoder: facebook/dinov2-small
# The encoder sees each image's central square at this size, whatever `resolution` is.
side: 168
# The images are split into this many groups, each predicted from the others.
folds: 4
# The posteriors are updated this many times.
rounds: 6
# The predictions are raised to this power.
sharpening: 2.5
# This penalty on the head's squared weights is divided by the number of classes.
weight_decay: 0.001
