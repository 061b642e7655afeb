label: CAD
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.CAD
version: 1
_search_: {lr: {factor: 4}, guidance: {low: 0.0, high: 2.0}}
_declares_:
  position: 41
  remarks:
    noisy: CAD's coherence comes from ELR classifiers that were not trained on the image.
  report: {section: table2}
  cost: {trained: [1], guided_by: guidance, stages: {classifier: {count: folds}}}
  after_training: [guidance]

kappa: ${default:CADSettings}
class_prior: ${default:CADSettings}
augment: ${default:CADSettings}
# Sampling is pushed this strongly away from the same label at a coherence of 0. The profile `quick`
# sets 0.5. Changing it does not retrain.
guidance: ${default:CADSettings}
# The coherence is the label's `probability`, that divided by the likeliest class's (`relative`), or
# its decile (`binned`). This was not tuned.
scale: ${default:CADSettings}
# The images are split into this many groups. Each is scored by a classifier that never saw it.
folds: ${default:CADSettings}
# This method is trained first, to score the labels.
classifier: {_stage_: elr}
