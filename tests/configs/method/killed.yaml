_target_: toys.Killed
version: 1
takes: [clean, noisy, ambiguous, semi]
family: diffusion
