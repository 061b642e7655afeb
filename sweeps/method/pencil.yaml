label: PENCIL
position: 14
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.pencil.Pencil
version: 1
_report_: {section: table3}
_cost_: {trained: [1], networks: 1}
warmup_share: 0.21875
finetune_share: 0.375
finetune_lr: null
compatibility_weight: 0.1
entropy_weight: 0.4
label_lr: 600.0
