label: Learned prior
takes: [clean]
family: diffusion
_target_: baselines.diffusion.cond_prior.CondPrior
version: 1
_search_: {lr: {factor: 4}, tau: {low: 0.0, high: 0.9}}
_declares_:
  position: 51
  remarks:
    clean: The learned prior has a sampler of its own, with a step for each of its timesteps.
  report: {section: cond_prior}
  cost: {trained: [1], sampler_calls: timesteps, classifies: false, input_images: 2}
  check: {timesteps: 10, last_beta: 0.4}

augment: ${default:CondPriorSettings}
# By the last timestep, the mean has moved this share of the way to the class's image. At 0 the
# process is DDPM.
tau: ${default:CondPriorSettings}
# The process has this many steps, and the sampler takes a network pass for each.
timesteps: ${default:CondPriorSettings}
# The linear schedule of variances starts here.
first_beta: ${default:CondPriorSettings}
# It ends here. A schedule that gives any step a variance of zero or less is refused.
last_beta: ${default:CondPriorSettings}
