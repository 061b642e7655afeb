_target_: toys.Diverging
version: 1
takes: [clean, noisy, ambiguous, semi]
family: diffusion
