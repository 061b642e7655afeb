label: Two-stage
takes: [noisy, ambiguous, semi]
family: diffusion
_target_: baselines.diffusion.two_stage.TwoStage
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 6
  remarks:
    noisy: &remark >-
      Two-stage is not in the paper. A classifier (ELR, PRODEN or FlexMatch, unless its row names
      another) relabels the images, and plain EDM trains on those labels. Its accuracy is that EDM's.
    ambiguous: *remark
    semi: *remark
  report: {ours: true}
  cost: {trained: [1]}
  check: {classifier: {threshold: 0.3}}

kappa: ${default:DiffusionSettings}
class_prior: ${default:DiffusionSettings}
augment: ${default:DiffusionSettings}
# This method is trained first, and depends on the kind of label. Where noisy labels are mixed with
# blanks, ELR trains on the labelled images and labels them all. `method.classifier=probe` takes any
# mix.
classifier:
  _stage_: {noisy: elr, ambiguous: proden, semi: flexmatch, noisy and semi: elr}
