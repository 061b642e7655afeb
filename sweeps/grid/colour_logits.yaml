# The trials behind the logits' defaults for U-Nets. They use DELTA-fast, which costs a seventh as
# much as DELTA, so run it with `methods=delta_fast`.

title: The logits on colour photographs
profile: small
include: [colour]
vary:
  method: {kappa: [50.0, 200.0], cls_weight: [0.1, 0.4]}
