import numpy as np

from benchmark.datasets import ImageSet, Split


def load(data_dir, count):
    labels = np.arange(count) % 4
    images = np.random.RandomState(0).randint(0, 64, (count, 1, 8, 8), dtype=np.uint8)
    images[np.arange(count), 0, 2 * labels] = 255
    both = Split(images, labels)
    return ImageSet(train=both[16:], test=both[:16], class_names=("a", "b", "c", "d"))
