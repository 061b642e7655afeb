# This variant is told the truth: the coherence is 1 for a right label and 0 for a wrong one.

label: CAD (oracle)
position: 42
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.OracleCAD
version: 1
_search_: {lr: {factor: 4}, guidance: {low: 0.0, high: 2.0}}
_report_: {section: table2}
_side_information_: which labels are right
_after_training_: [guidance]
_cost_: {trained: [1], guided_by: guidance}
kappa: 196.0
class_prior: null
augment: null
# This is the same as in `cad`.
guidance: 0.0
