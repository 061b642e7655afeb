# docs/method.md explains how we read the paper, and docs/tuning.md how the defaults were chosen.

label: DELTA
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Delta
version: 3
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_declares_:
  position: 4
  remarks:
    noisy: >-
      On noisy labels, DELTA and Vanilla use Eq. 11 with Eq. 18's lambda and ELR's clamp
      (docs/method.md).
  report: {tuning_trials: 24, also_in: [table2, table3, figure5], proposed: true}
  cost: {trained: [shortlist], frozen: [classes]}

# A class's logit is minus this number times its mean squared denoising error.
kappa: ${default:DeltaSettings}
# If this is true, `kappa` and `cls_weight` are those for 196 values, as in a grey 14x14 image, at
# the median noise level. `kappa` then follows the square root of the number of values, and in
# training EDM's loss weight. `cls_weight` is divided by that root. So one pair serves all data.
weighted_logits: ${default:DeltaSettings}
# This lists the classes' relative sizes, whose logarithms are added to the logits. `labels`
# estimates them from the weak labels. By default all are equal, as in the paper.
class_prior: ${default:DeltaSettings}
# Each of EDM's geometric augmentations is applied with this probability. EDM uses 0.12. It is off
# because the paper names none.
augment: ${default:DeltaSettings}
# If this is set, only so many classes of an image get a gradient: those that the teacher's
# prediction and the posterior weigh most, always with a noisy given label. Both terms are
# renormalised over them. The profiles set 10 for CIFAR-100.
top_k: ${default:DeltaSettings}
# This weights the classification term, Eq. 10, against the generative term.
cls_weight: ${default:DeltaSettings}
# For noisy labels, `elr` is the paper's Eq. 11. `transition` is ours, and applies Bayes' rule with
# a learned transition matrix.
posterior: ${default:DeltaSettings}
# This is Eq. 18's lambda. At 1, which is Eq. 11 as printed, no label can be overruled.
elr_strength: ${default:DeltaSettings}
# This multiplies `cls_weight` for images with noisy labels.
elr_cls_scale: ${default:DeltaSettings}
# For this first share of the run, noisy labels are taken as given. As printed, it is 0.
elr_warmup_share: ${default:DeltaSettings}
# The transition matrix starts with this probability that a label is right.
transition_diagonal: ${default:DeltaSettings}
# The counts behind that matrix fade by this factor at each step.
transition_momentum: ${default:DeltaSettings}
# This guards against lost classes. No entry of that matrix's diagonal falls below it, and a class
# that is found in fewer images than this share of its labels has those labels partly believed.
# Lower it if most of a class's labels are wrong.
transition_floor: ${default:DeltaSettings}
# For noisy labels, Eq. 6 is weighted by the `teacher`'s prediction, or by Eq. 11's `target`,
# clipped and renormalised. The second is closer to the paper.
elr_weights: ${default:DeltaSettings}
