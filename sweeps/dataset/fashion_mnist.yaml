# Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence) has 60,000 training and 10,000 test
# images. Its four files, gzipped or not, are looked for in `data_dir`, in `fashion_mnist` or
# `FashionMNIST/raw` inside it, and in Debian's `dataset-fashion-mnist`.

label: Fashion-MNIST
position: 1
_target_: benchmark.datasets.fashion.load_fashion_mnist
_size_: {channels: 1, classes: 10, train_images: 60000, test_images: 10000}
# These are the official files and their checksums.
files:
  - name: train-images-idx3-ubyte
    packed_md5: 8d4fb7e6c68d591d4c3dfef9ec88bf0d
    unpacked_sha256: c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  - name: train-labels-idx1-ubyte
    packed_md5: 25c81989df183df01b3e8a0aad5dffbe
    unpacked_sha256: bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  - name: t10k-images-idx3-ubyte
    packed_md5: bef4ecab320f06d8554ea6380940ec79
    unpacked_sha256: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  - name: t10k-labels-idx1-ubyte
    packed_md5: bb300cfdad3c16e7a12a480ee83cd310
    unpacked_sha256: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
# If this is set, only the first so many training images are kept.
train_images: null
# If this is set, only the first so many test images are kept.
test_images: null
val_per_class: 1000
# `asym40` turns pullover into sneaker and dress into bag, and swaps sandal with shirt.
flips: [[2, 7], [3, 8], [5, 6], [6, 5]]
