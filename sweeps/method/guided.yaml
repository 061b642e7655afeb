# This is `guided_naive`, with the same head, budget and guidance, but its head learns the probe's
# posteriors.

defaults: [guided_naive, _self_]
label: Guided
_target_: baselines.pretrained.guided.Guided
_declares_:
  position: 61

# The probe is fitted first. Its settings are nested, as in `method.probe.side=84`.
probe: {_stage_: probe}
