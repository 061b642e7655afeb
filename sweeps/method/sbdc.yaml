label: SBDC
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.sbdc.SBDC
version: 1
_search_: {lr: {factor: 4}, guidance: {factor: 4}, least_sigma: {factor: 4}}
_declares_:
  position: 45
  report: {section: table2}
  # 16 of the sampler's calls are inside the gate, and a gradient by the input costs a second pass.
  cost: {trained: [1], stages: {discriminator: {in_sampling: 32}}}
  reuses: naive
  after_training: [guidance, least_sigma, most_sigma]

kappa: ${default:SBDCSettings}
class_prior: ${default:SBDCSettings}
augment: ${default:SBDCSettings}
# This weights the discriminator's gradient. The profile `quick` sets 9. Changing it, or the two
# levels below, does not retrain.
guidance: ${default:SBDCSettings}
# The correction applies from this noise level up. The profile `quick` sets 0.3.
least_sigma: ${default:SBDCSettings}
# It applies up to this noise level.
most_sigma: ${default:SBDCSettings}
# This stage is trained first, to tell clean labels from wrong ones.
sieve: {_stage_: sieve}
# This stage is trained next, on the sieve's verdicts.
discriminator: {_stage_: discriminator}
