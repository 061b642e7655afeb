# Your own images and labels. docs/own_data.md has an example, and docs/formats.md describes the
# table and the limits.

_target_: benchmark.datasets.folder.load_folder
# This is the folder that holds the images, or Parquet files with the images inside.
images: null
# This is the table of labels. Without one, the images must lie in `CLASS/` or `SPLIT/CLASS/`
# sub-folders, or have a `metadata` file beside them.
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
# This names the table's column of files, if its heading is not a usual one.
file_column: null
# This names its column of labels, such as `noisy_labels_50`, or 3 in a list with no header.
label_column: null
# This names a column such as `patient`. Images with the same value in it form a group, as copies
# do, and a group stays on one side of every split that is drawn. A column `group` is read by
# itself if the table also has `split` and `verified`, as ours do.
group_column: null
# This is the file that the review page saves. Its labels are trusted, and the images that it
# excludes are left out.
decisions: null
# `relabel` sets this. Every image then counts as a training image, and unreadable files are listed
# in place of stopping the command.
check_all: false
# This names the table's encoding, such as `cp1251`, if the guess is wrong.
encoding: null
# This stands between the classes of a candidate set, as `|` always does. Write `space` for a space,
# or `none` if brackets, commas and semicolons are parts of names. By default it is found out.
separator: null
# This lists further ways in which the table writes a missing label, such as [99,unknown].
missing_labels: null
# This says how many bits the 16-bit files use, such as 12. You are asked for it if none uses
# the top bit, apart from hot pixels. A hot pixel above this depth becomes white.
bit_depth: null
