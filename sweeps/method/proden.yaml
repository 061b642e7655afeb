label: PRODEN
position: 21
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.proden.Proden
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
