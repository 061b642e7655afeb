title: Noisy labels
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [sym40, asym40]
    methods: [vanilla, delta]
  - datasets: [fashion_mnist, cifar10]
    annotations: [sym40, asym40]
    methods: [ce, mixup, coteaching, elr, pencil]
  - datasets: [cifar10]
    annotations: [sym40, asym40]
    methods: [cad, tdsm, sbdc, rtdc]
