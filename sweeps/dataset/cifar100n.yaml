# CIFAR-100 with people's noisy labels (Wei et al., 2022; CC BY-NC 4.0), for `annotation=real`. Its
# label file is looked for in the same places as CIFAR-10N's.

defaults: [cifar100, _self_]
label: CIFAR-100N ${.variant}
position: 6
_target_: benchmark.datasets.cifar.load_cifar_n
given_kind: noisy
_images_: cifar100 # It has the images of that dataset, and so shares its renderer.
# `fine` is the only one. Of its labels, 40.20% are wrong.
variant: fine
labels_file:
  name: CIFAR-100_human.pt
  sha256: bd2d80409754d420292d622e15e25248ba21e37d27429efac49c8da723f44394
