# CIFAR-10 with people's noisy labels (Wei et al., 2022; CC BY-NC 4.0), for `annotation=real`. The
# label file is looked for in `data_dir`, and in `cifar-10-100n/data` inside it. It also holds the
# clean labels, which must equal CIFAR's own.

defaults: [cifar10, _self_]
label: CIFAR-10N ${.variant}
position: 4
_target_: benchmark.datasets.cifar.load_cifar_n
given_kind: noisy
_images_: cifar10 # It has the images of that dataset, and so shares its renderer.
# The choices are `aggregate` (9.01% wrong), `random1` (17.23%), `random2` (18.12%), `random3`
# (17.64%) and `worst` (40.21%). The paper does not say which it used, so each table's title names
# it. `annotators` is `aggregate`, but the probe sees the three `random` labels that it comes from.
variant: aggregate
# These are the label file's name and checksum.
labels_file:
  name: CIFAR-10_human.pt
  sha256: 873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310
