# It has DELTA's settings, so that the two differ in the generative term alone.

label: Vanilla
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Vanilla
version: 3
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_declares_:
  position: 3
  remarks:
    noisy: >-
      On noisy labels, DELTA and Vanilla use Eq. 11 with Eq. 18's lambda and ELR's clamp
      (docs/method.md).
  report: {tuning_trials: 24, also_in: [table3, figure5]}
  cost: {trained: [shortlist, 1], frozen: [classes]}

kappa: ${default:VanillaSettings}
weighted_logits: ${default:VanillaSettings}
class_prior: ${default:VanillaSettings}
augment: ${default:VanillaSettings}
top_k: ${default:VanillaSettings}
cls_weight: ${default:VanillaSettings}
posterior: ${default:VanillaSettings}
elr_strength: ${default:VanillaSettings}
elr_cls_scale: ${default:VanillaSettings}
elr_warmup_share: ${default:VanillaSettings}
transition_diagonal: ${default:VanillaSettings}
transition_momentum: ${default:VanillaSettings}
transition_floor: ${default:VanillaSettings}
