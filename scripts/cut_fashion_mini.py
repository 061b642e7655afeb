"""Cut the packaged `fashion_mini` out of Fashion-MNIST, and print the checksum for its YAML file.

Usage: python scripts/cut_fashion_mini.py DATA_DIR
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.fashion import MINI_FILE, load_fashion_mnist

TRAIN_PER_CLASS = 1000
TEST_PER_CLASS = 200


def main(data_dir: Path) -> None:
    full = load_fashion_mnist(data_dir, Catalogue().load("dataset", "fashion_mnist")["files"])
    train = full.train[full.train.first_of_each_class(TRAIN_PER_CLASS)]
    test = full.test[full.test.first_of_each_class(TEST_PER_CLASS)]
    np.savez_compressed(
        MINI_FILE,
        x_train=train.images[:, 0],
        y_train=train.labels.astype(np.uint8),
        x_test=test.images[:, 0],
        y_test=test.labels.astype(np.uint8),
    )
    print(f"sha256: {replace(full, train=train, test=test).sha256()}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
