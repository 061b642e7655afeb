label: SBDC
position: 45
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.sbdc.SBDC
version: 1
_search_: {lr: {factor: 4}, guidance: {factor: 4}, least_sigma: {factor: 4}}
_report_: {section: table2}
_reuses_: naive
_after_training_: [guidance, least_sigma, most_sigma]
# 16 of the sampler's calls are inside the gate, and a gradient by the input costs a second pass.
_cost_: {trained: [1], stages: {discriminator: {in_sampling: 32}}}
kappa: 196.0
class_prior: null
augment: null
# This weights the discriminator's gradient. The profile `quick` sets 9. Changing it, or the two
# levels below, does not retrain.
guidance: 0.9
# The correction applies from this noise level up. The profile `quick` sets 0.3.
least_sigma: 1.5
# It applies up to this noise level.
most_sigma: 50.0
# This stage is trained first, to tell clean labels from wrong ones.
sieve: {_stage_: sieve}
# This stage is trained next, on the sieve's verdicts.
discriminator: {_stage_: discriminator}
