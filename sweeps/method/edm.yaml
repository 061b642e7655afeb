label: EDM
position: 1
takes: [clean]
family: diffusion
_target_: delta_core.EDM
version: 1
_report_: {also_in: [table3]}
_cost_: {trained: [1]}
kappa: 196.0
class_prior: null
augment: null
