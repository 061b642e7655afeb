label: Mixup
position: 11
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.mixup.Mixup
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], alpha: {factor: 4}}
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
# Two images are blended with a weight drawn from Beta(alpha, alpha). At 0, nothing is blended.
alpha: 1.0
