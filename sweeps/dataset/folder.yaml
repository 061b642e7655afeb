# Your own images and labels. docs/own_data.md has an example, and docs/formats.md describes the
# table and the limits.

_target_: benchmark.datasets.folder.load_folder
# This is the folder that holds the images.
images: null
# This is the table of labels. Without one, the images must lie in `CLASS/` or `SPLIT/CLASS/`
# sub-folders.
labels: null
# By default the classes are those that occur, in sorted order. If you list them, as [cat,dog], a
# number in the table is an index from 0. You need the list to mix names with indices, or for names
# that differ only in case.
class_names: null
# `noisy` says that a single label may be wrong. `trusted` says that it is right, so it also counts
# as the true label.
single_labels: noisy
# If there is no test split, this share of each class is held out. The default is 0, or 0.2 with an
# annotation that corrupts the labels.
test_share: null
val_per_class: 10
# These are the [source, target] pairs for `asym40`. By default each class flips to the next.
flips: null
