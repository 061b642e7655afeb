label: Colour bars
_target_: toys.colour_bars
_size_: {channels: 3, classes: 4, train_images: 160, test_images: 40}
