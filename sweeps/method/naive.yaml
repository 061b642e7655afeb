# Its loss is Eq. 17 alone. A candidate set or a missing label is given to the network as a uniform
# distribution over its classes.

label: Naive
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Naive
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 2
  report: {tuning_trials: 4, also_in: [table2, figure2], control: true}
  cost: {trained: [1]}

kappa: ${default:DiffusionSettings}
class_prior: ${default:DiffusionSettings}
augment: ${default:DiffusionSettings}
