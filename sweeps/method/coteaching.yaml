label: Co-teaching
position: 12
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.coteaching.CoTeaching
version: 1
_report_: {section: table3}
_cost_: {trained: [2], optimised: 2}
_side_information_: the share of wrong labels
noise_rate: ${delta_bench.wrong_share:${annotation}}
ramp_share: 0.045
late_beta1: 0.1
