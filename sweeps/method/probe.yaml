# docs/photographs.md explains the settings, and how they were chosen.
label: Probe (ours)
position: 60
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.probe.Probe
version: 1
_report_: {section: table3, ours: true}
_models_: [encoder]
_budget_: {steps: null}
_samples_: false
_cost_: {encoding_gflop: 6.6}
encoder: facebook/dinov2-small
side: 168
folds: 4
rounds: 6
sharpening: 2.5
weight_decay: 0.001
