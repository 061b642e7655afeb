# This is `naive` on clean labels, which gives Table 1's Clean column. EDM is the diffusion model of
# Karras et al. (2022).

label: EDM
takes: [clean]
family: diffusion
_target_: delta_core.EDM
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 1
  report: {tuning_trials: 4, also_in: [table3]}
  cost: {trained: [1]}

kappa: ${default:DiffusionSettings}
class_prior: ${default:DiffusionSettings}
augment: ${default:DiffusionSettings}
