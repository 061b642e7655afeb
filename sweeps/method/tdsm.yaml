# This variant is told the transition matrix.

label: TDSM
position: 43
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.tdsm.TDSM
version: 1
_search_: {lr: {factor: 4}}
_report_: {section: table2}
# How many other classes pass the threshold depends on the data, so 3 is a guess.
_cost_: {trained: [1], frozen: [3], stages: {classifier: {in_training: 1}}}
kappa: 196.0
class_prior: null
augment: null
# A class whose weight is below this is left out of the sum.
skip_threshold: 0.01
# This classifier of noised images is trained first.
classifier: {_stage_: known_transition}
