# 10,000 + 2,000 images of Fashion-MNIST, shipped in the package.
label: Fashion-mini
_target_: benchmark.datasets.fashion.load_fashion_mini
_size_: {channels: 1, classes: 10, train_images: 10000, test_images: 2000}
sha256: 191e4e35b00e50248280f5c55f5b95195ea8914cbf623b96fe99cc85e2c6b28c
val_per_class: 200
# Appendix C: pullover -> sneaker, dress -> bag, sandal <-> shirt.
flips: [[2, 7], [3, 8], [5, 6], [6, 5]]
