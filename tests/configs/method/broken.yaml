_target_: toys.Broken
version: 1
takes: [clean, noisy, ambiguous, semi]
family: diffusion
