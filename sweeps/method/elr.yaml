label: ELR
position: 13
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.elr.ELR
version: 1
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
remarks:
  noisy: ELR's published settings depend on whether the noise is symmetric.
target_momentum: 0.7
strength: 3.0
