label: CRDPLL
position: 24
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.crdpll.CRDPLL
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], ramp_share: {factor: 2}}
_report_: {section: table3}
_cost_: {trained: [3], networks: 1}
# This is the strong augmentation.
strong_view: autoaugment
# The consistency term sets in over this share of the run.
ramp_share: 0.5
