# Each classifier beside the plain training that it is meant to beat.

title: Classifiers and their controls
metrics: [accuracy]
blocks:
  - datasets: [fashion_mnist, cifar10]
    annotations: [sym40, asym40]
    methods: [ce, mixup, coteaching, elr, pencil]
  - datasets: [fashion_mnist, cifar10]
    annotations: [random, class_dependent]
    methods: [uniform_ce, proden, idgp, pico, crdpll, dirk]
  - datasets: [fashion_mnist, cifar10]
    annotations: [labels1, labels10]
    methods: [labelled_only, dash, comatch, flexmatch, simmatch, softmatch]
