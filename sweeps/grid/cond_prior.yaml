# The learned conditional prior, at six values of `method.tau`.

title: The learned conditional prior
metrics: [fid, coverage, cw_fid, cw_coverage, consistency]
vary:
  method.tau: [0.3, 0.5, 0.7, 0.8, 0.9, 1.0]
blocks:
  - datasets: [fashion_mnist]
    annotations: [clean]
    methods: [cond_prior]
