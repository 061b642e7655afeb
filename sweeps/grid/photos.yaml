title: Photographs
profile: pretrained
metrics: [fid, cw_fid, consistency, labels_before, labels_after, accuracy]
vary: {dataset.variant: worst, dataset.train_images: 4000, dataset.test_images: 500}
blocks:
  - datasets: [cifar10n]
    annotations: [real]
    methods: [probe, guided, guided_naive]
    substitute: false
