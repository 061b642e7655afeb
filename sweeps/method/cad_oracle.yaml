label: CAD (oracle)
position: 42
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.OracleCAD
version: 1
_report_: {section: table2}
_side_information_: which labels are right
_after_training_: [guidance]
_cost_: {trained: [1], guided_by: guidance}
kappa: 196.0
class_prior: null
augment: null
guidance: 0.0
