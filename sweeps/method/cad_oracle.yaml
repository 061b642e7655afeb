# This variant is given the truth: the coherence is 1 for a right label and 0 for a wrong one.

label: CAD (oracle)
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.cad.OracleCAD
version: 1
_search_: {lr: {factor: 4}, guidance: {low: 0.0, high: 2.0}}
_declares_:
  position: 42
  report: {section: table2}
  side_information: which labels are right
  cost: {trained: [1], guided_by: guidance}
  after_training: [guidance]

kappa: ${default:CoherenceSettings}
class_prior: ${default:CoherenceSettings}
augment: ${default:CoherenceSettings}
# This is the same as in `cad`.
guidance: ${default:CoherenceSettings}
