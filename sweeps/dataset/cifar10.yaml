# CIFAR-10 (Krizhevsky, 2009) has 50,000 training and 10,000 test images. The archive or its
# unpacked folder is looked for in `data_dir`, and in `cifar10` or `CIFAR10` inside it. Its pickles
# are read with an allow-list of arrays and plain containers, so they cannot run code.

label: CIFAR-10
position: 2
_target_: benchmark.datasets.cifar.load_cifar
_size_: {channels: 3, classes: 10, train_images: 50000, test_images: 10000}
# These are the official files and their checksums. A file that does not match is named, and is
# neither used nor deleted.
source:
  name: cifar10
  archive: cifar-10-python.tar.gz
  md5: c58f30108f718f92721af3b95e74349a
  folder: cifar-10-batches-py
  files:
    - {name: data_batch_1, md5: c99cafc152244af753f735de768cd75f}
    - {name: data_batch_2, md5: d4bba439e000b95fd0a9bffe97cbabec}
    - {name: data_batch_3, md5: 54ebc095f3ab1f0389bbae665268c751}
    - {name: data_batch_4, md5: 634d18415352ddfa80567beed471001a}
    - {name: data_batch_5, md5: 482c414d41f54cd18b22e5b47cb7c3cb}
    - {name: test_batch, md5: 40351d587109b95175f43aff81a1287e}
    - {name: batches.meta, md5: 5ff9c542aee3614f3951f8cda6e48888}
# If this is set, only the first so many training images are kept.
train_images: null
# If this is set, only the first so many test images are kept.
test_images: null
# With `split=val`, this many training images of each class are held out.
val_per_class: 500
# `asym40` turns truck into automobile, bird into airplane and deer into horse, and swaps cat with
# dog. Each pair is [source, target].
flips: [[9, 1], [2, 0], [4, 7], [3, 5], [5, 3]]
