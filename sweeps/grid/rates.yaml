# Each diffusion method of Tables 1 and 2 with the same three learning rates, on held-out training
# images.

title: The diffusion methods' learning rates
metrics: [cw_fid]
vary: {split: val, method.lr: [0.001, 0.002, 0.004]}
review_images: 2000
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [naive, vanilla, delta, delta_fast, cad, tdsm, sbdc, rtdc]
