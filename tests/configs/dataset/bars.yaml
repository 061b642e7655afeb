label: Bars
_target_: toys.bars
_size_: {channels: 1, classes: 4, train_images: 160, test_images: 40}
per_class: 40
val_per_class: 8
flips: [[0, 1]]
