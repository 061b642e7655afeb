# Each part of `delta_fast_probe` beside its absence, on held-out training images.

title: The parts of DELTA-fast + probe
profile: latent
metrics: [cw_fid, accuracy]
review_images: 100
vary: {split: val}
blocks:
  - {datasets: [cifar10], annotations: [sym40, labels1, noisy_sets, open_set, long_tail],
     methods: [delta_fast, delta_fast_probe]}
  - {datasets: [cifar10], annotations: [long_tail], methods: [delta_fast_probe],
     vary: {method.probe.ask_neighbours: false}}
  - {datasets: [cifar10], annotations: [noisy_sets], methods: [delta_fast_probe],
     vary: {method.probe.doubt_sets: false}}
  - {datasets: [cifar10], annotations: [open_set], methods: [delta_fast_probe],
     vary: {method.probe.find_strays: false}}
  - {datasets: [cifar10], annotations: [sym40], methods: [delta_fast_probe],
     vary: {method.cls_weight: 0.075}}
  - {datasets: [cifar10], annotations: [sym40], methods: [delta_fast_probe],
     vary: {method.network.head_width: 64}}
