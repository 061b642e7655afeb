# This is `naive` on clean labels, which gives Table 1's Clean column. EDM is the diffusion model of
# Karras et al. (2022).

label: EDM
position: 1
takes: [clean]
family: diffusion
_target_: delta_core.EDM
version: 1
_search_: {lr: {factor: 4}}
_report_: {also_in: [table3]}
_cost_: {trained: [1]}
kappa: 196.0
class_prior: null
augment: null
