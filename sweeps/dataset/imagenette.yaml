# What the paper's tables call ImageNet.
label: Imagenette
position: 3
_target_: benchmark.datasets.imagenette.load_imagenette
_size_: {channels: 3, classes: 10, train_images: 9469, test_images: 3925}
size: 160px # of the archive that the squares are cut from; or 320px, full
side: 64
md5:
  160px: e793b78cc4c9e9a4ccc0c1155377a412
  320px: 3df6f0d01a2c9592104656642f5e78a3
  full: fe2fc210e6bb7c5664d602c3cd71e612
class_sizes:
  train: [963, 955, 993, 858, 941, 956, 961, 931, 951, 960]
  val: [387, 395, 357, 386, 409, 394, 389, 419, 399, 390]
val_per_class: 100
# Appendix C: tench -> English springer, cassette player -> garbage truck, chain saw -> church,
# golf ball <-> parachute.
flips: [[0, 1], [2, 6], [3, 4], [8, 9], [9, 8]]
