# CIFAR-100 (Krizhevsky, 2009) has 50,000 training and 10,000 test images. The archive or its
# unpacked folder is looked for in `data_dir`, and in `cifar100` or `CIFAR100` inside it.

label: CIFAR-100
_target_: benchmark.datasets.cifar.load_cifar
_size_: {channels: 3, classes: 100, train_images: 50000, test_images: 10000}
source:
  name: cifar100
  archive: cifar-100-python.tar.gz
  md5: eb9058c3a382ffc7106e4002c42a8d85
  folder: cifar-100-python
  files:
    - {name: train, md5: 16019d7e3df5f24257cddd939b257f8d}
    - {name: test, md5: f0ef6b0ae62326f3e7ffdfab6717acfc}
    - {name: meta, md5: 7973b15100ade9c7d40fb424638fde48}
train_images: null
test_images: null
val_per_class: 50
# The paper has no pairs for this dataset, so `asym40` needs yours, as [[source,target],...].
flips: null
