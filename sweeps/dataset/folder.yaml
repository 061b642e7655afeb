# Your own images and labels. docs/own_data.md explains the settings.
_target_: benchmark.datasets.folder.load_folder
images: null
labels: null # null: the sub-folders are the classes
class_names: null
single_labels: noisy # or trusted
test_share: null
val_per_class: 10
flips: null # null: asym40 flips each class to the next
