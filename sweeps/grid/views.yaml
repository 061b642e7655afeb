# Each classifier of Table 3 with and without the mild augmentation, on held-out training images.

title: The classifiers' views
metrics: [accuracy]
vary: {split: val, method.view: [crop_half, plain]}
blocks:
  - datasets: [cifar10]
    annotations: [asym40]
    methods: [ce, mixup, coteaching, elr, pencil]
  - datasets: [cifar10]
    annotations: [random]
    methods: [proden, idgp, pico, crdpll, dirk]
  - datasets: [cifar10]
    annotations: [labels10]
    methods: [dash, comatch, flexmatch, simmatch, softmatch]
