label: Learned prior
position: 51
takes: [clean]
family: diffusion
_target_: baselines.diffusion.cond_prior.CondPrior
version: 1
_report_: {section: cond_prior}
_check_: {timesteps: 10, last_beta: 0.4}
remarks:
  clean: The learned prior has a sampler of its own, with a step for each of its timesteps.
_cost_: {trained: [1], sampler_calls: timesteps, classifies: false, input_images: 2}
augment: null
tau: 0.7
timesteps: 200
first_beta: 0.0001
last_beta: 0.02
