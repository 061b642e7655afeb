label: CE
position: 10
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.ce.CE
version: 1
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
