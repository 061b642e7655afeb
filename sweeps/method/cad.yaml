label: CAD
position: 41
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.CAD
version: 1
_search_: {lr: {factor: 4}, guidance: {low: 0.0, high: 2.0}}
_report_: {section: table2}
remarks:
  noisy: CAD's coherence comes from ELR classifiers that were not trained on the image.
_after_training_: [guidance]
_cost_: {trained: [1], guided_by: guidance, stages: {classifier: {count: folds}}}
kappa: 196.0
class_prior: null
augment: null
# Sampling is pushed this strongly away from the same label at a coherence of 0. The profile `quick`
# sets 0.5. Changing it does not retrain.
guidance: 0.0
# The coherence is the label's `probability`, that divided by the likeliest class's (`relative`), or
# its decile (`binned`). This was not tuned.
scale: relative
# The images are split into this many groups. Each is scored by a classifier that never saw it.
folds: 2
# This method is trained first, to score the labels.
classifier: {_stage_: elr}
