defaults: [cifar10, _self_]
label: CIFAR-10N ${.variant}
position: 4
_target_: benchmark.datasets.cifar.load_cifar_n
given_kind: noisy
variant: aggregate # or random1, random2, random3, worst
labels_file:
  name: CIFAR-10_human.pt
  sha256: 873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310
