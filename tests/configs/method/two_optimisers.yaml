_target_: toys.TwoOptimisers
version: 1
takes: [clean, noisy, ambiguous, semi]
lr: 0.05
