# Its loss is Eq. 17 alone. A candidate set or a missing label is given to the network as a uniform
# distribution over its classes.

label: Naive
position: 2
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Naive
version: 1
_search_: {lr: {factor: 4}}
_report_: {also_in: [table2, figure2], control: true}
_cost_: {trained: [1]}
kappa: 196.0
class_prior: null
augment: null
