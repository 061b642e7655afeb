label: RTDC
position: 46
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.rtdc.RTDC
version: 1
_search_: {lr: {factor: 4}, switch_share: {low: 0.1, high: 0.9}}
_report_: {section: table2}
_check_: {switch_share: 0.7}
_cost_: {trained: [1]}
kappa: 196.0
class_prior: null
augment: null
# After this share of the run, the guessed labels stay fixed. On held-out images, 0.5 was the best
# of three values.
switch_share: 0.5
# An image's guess is updated with this momentum at each visit.
momentum: 0.9
