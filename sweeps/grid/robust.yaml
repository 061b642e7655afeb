# Table 2's baselines and their variants, beside the plain training that they are meant to beat.

title: Noise-robust diffusion and its controls
blocks:
  - datasets: [cifar10]
    annotations: [sym40, asym40]
    methods: [naive, two_stage, cad, cad_oracle, tdsm, tdsm_learned, rtdc, sbdc]
