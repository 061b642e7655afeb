# Imagenette (Howard, fast.ai) is what the paper's tables call ImageNet. Its photographs are
# ImageNet's (Deng et al., 2009), under ImageNet's terms. It has 9,469 training images, and its
# 3,925 validation images are our test set.
#
# `imagenette2-160.tgz` or its unpacked folder is looked for in `data_dir`, and in `imagenette` or
# `Imagenette` inside it. The archive is preferred, since the unpacked files have no published
# checksums.

label: Imagenette
position: 3
_target_: benchmark.datasets.imagenette.load_imagenette
_size_: {channels: 3, classes: 10, train_images: 9469, test_images: 3925}
# This picks the archive: `160px`, `320px` or `full`. Each gives slightly different pixels.
size: 160px
# Each photograph's central square is shrunk to this many pixels with Lanczos' filter, and kept in
# `cache_dir`.
side: 64
# These are the archives' checksums.
md5:
  160px: e793b78cc4c9e9a4ccc0c1155377a412
  320px: 3df6f0d01a2c9592104656642f5e78a3
  full: fe2fc210e6bb7c5664d602c3cd71e612
# Each class must have this many photographs, and each must decode in full.
class_sizes:
  train: [963, 955, 993, 858, 941, 956, 961, 931, 951, 960]
  val: [387, 395, 357, 386, 409, 394, 389, 419, 399, 390]
val_per_class: 100
# `asym40` turns tench into English springer, cassette player into garbage truck and chain saw into
# church, and swaps golf ball with parachute.
flips: [[0, 1], [2, 6], [3, 4], [8, 9], [9, 8]]
