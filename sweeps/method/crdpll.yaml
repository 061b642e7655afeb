label: CRDPLL
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.crdpll.CRDPLL
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], ramp_share: {factor: 2}}
_declares_:
  position: 24
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [3], networks: 1}

# This is the strong augmentation.
strong_view: ${default:CRDPLLSettings}
# The consistency term sets in over this share of the run.
ramp_share: ${default:CRDPLLSettings}
