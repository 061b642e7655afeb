label: Co-teaching
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.coteaching.CoTeaching
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], ramp_share: {factor: 4}}
_declares_:
  position: 12
  report: {tuning_trials: 4, section: table3}
  side_information: the share of wrong labels
  cost: {trained: [2], optimised: 2}

# This share of each batch is dropped. It is the expected share of wrong labels, which under
# Asym-40% did better on held-out images than the nominal 0.4. For people's labels, give your
# estimate.
noise_rate: ${delta_bench.wrong_share:${annotation}}
# The dropping sets in over this share of the run.
ramp_share: ${default:CoTeachingSettings}
# Adam takes this momentum from the first of `lr_milestones`. `quick` and `small` have no milestone,
# so there it never does.
late_beta1: ${default:CoTeachingSettings}
