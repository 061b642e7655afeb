label: PiCO
position: 23
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.pico.PiCO
version: 1
_report_: {section: table3}
_cost_: {trained: [1], frozen: [1]}
strong_view: pico_strong
contrastive_weight: 0.5
temperature: 0.07
queue_size: 8192
key_momentum: 0.999
prototype_momentum: 0.99
warmup_share: 0.00125
first_phi: 0.95
last_phi: 0.8
