# The first 1,000 training and 200 test images of each class of Fashion-MNIST. They ship in the
# package, under Fashion-MNIST's MIT licence. `scripts/cut_fashion_mini.py` made the file.

label: Fashion-mini
_target_: benchmark.datasets.fashion.load_fashion_mini
_size_: {channels: 1, classes: 10, train_images: 10000, test_images: 2000}
# This is the checksum of the packaged images.
sha256: 191e4e35b00e50248280f5c55f5b95195ea8914cbf623b96fe99cc85e2c6b28c
val_per_class: 200
# `asym40` turns pullover into sneaker and dress into bag, and swaps sandal with shirt.
flips: [[2, 7], [3, 8], [5, 6], [6, 5]]
