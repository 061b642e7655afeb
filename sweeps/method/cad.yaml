label: CAD
position: 41
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.CAD
version: 1
_report_: {section: table2}
remarks:
  noisy: CAD's coherence comes from ELR classifiers that were not trained on the image.
_after_training_: [guidance]
_cost_: {trained: [1], guided_by: guidance, stages: {classifier: {count: folds}}}
kappa: 196.0
class_prior: null
augment: null
guidance: 0.0
scale: relative
folds: 2
classifier: {_stage_: elr}
