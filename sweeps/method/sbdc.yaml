label: SBDC
position: 45
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.sbdc.SBDC
version: 1
_report_: {section: table2}
_reuses_: naive
_after_training_: [guidance, least_sigma, most_sigma]
# 16 of the sampler's calls are inside the gate, and a gradient by the input costs a second pass.
_cost_: {trained: [1], stages: {discriminator: {in_sampling: 32}}}
kappa: 196.0
class_prior: null
augment: null
guidance: 0.9
least_sigma: 1.5
most_sigma: 50.0
sieve: {_stage_: sieve}
discriminator: {_stage_: discriminator}
