# The paper's six kinds of weak labels, seven harder ones and people's labels, for every method that
# takes them. `edm` on clean labels of the same images shows what can be reached.

title: Stress test
profile: latent
metrics: [cw_fid, coverage, worst_consistency, sample_accuracy, accuracy]
review_images: 100
blocks:
  - datasets: [cifar10, cifar100]
    annotations: [sym40, instance40, open_set]
    methods: &noisy [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage, two_stage_probe,
      cad, tdsm_learned, sbdc, rtdc, linear_probe, ce, mixup, coteaching, elr, pencil]
  - datasets: [cifar10]
    annotations: [asym40]
    methods: *noisy
  - datasets: [cifar10, cifar100]
    annotations: [random, class_dependent, instance_sets, noisy_sets, complementary, long_tail]
    methods: [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage, two_stage_probe,
      linear_probe, uniform_ce, proden, idgp, pico, crdpll, dirk]
  - datasets: [cifar10, cifar100]
    annotations: [labels1, labels10]
    methods: [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage, two_stage_probe,
      linear_probe, labelled_only, dash, comatch, flexmatch, simmatch, softmatch]
  - datasets: [cifar10, cifar100]
    annotations: [mixed]
    methods: &any [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage_probe, linear_probe]
  - datasets: [cifar10n]
    annotations: [real]
    methods: *any
    substitute: false
    vary: {dataset.variant: worst}
  - datasets: [cifar100n]
    annotations: [real]
    methods: *any
    substitute: false
  - datasets: [cifar10, cifar100]
    annotations: [clean, open_set_clean, long_tail_clean]
    methods: [edm]
