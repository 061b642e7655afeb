defaults: [guided_naive, _self_] # the same head, budget and guidance
label: Guided (ours)
position: 61
_target_: baselines.pretrained.guided.Guided
probe: {_stage_: probe}
