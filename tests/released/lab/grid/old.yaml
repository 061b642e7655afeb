title: Old
profile: old
blocks:
  - {datasets: [cifar10], annotations: [sym40], methods: [old_told]}
  - {datasets: [cifar10n], annotations: [real], methods: [delta], stand_in: false}
