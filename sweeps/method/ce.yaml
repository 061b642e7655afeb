label: CE
position: 10
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.ce.CE
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
