label: Uniform CE
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.uniform_ce.UniformCE
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_declares_:
  position: 20
  report: {section: table3}
  cost: {trained: [1], networks: 1}
