"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), and the part of it that ships in this package."""

import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.config.site import Site
from benchmark.datasets.downloads import RemoteFile, corrupt, obtain
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError

CLASS_NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
MINI_FILE = Path(__file__).with_name("fashion_mini.npz")
DEBIAN_DIR = Path("/usr/share/datasets/fashion-mnist")
URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"


def load_fashion_mnist(
    data_dir: Path,
    files: Sequence[dict[str, Any]],
    train_images: int | None = None,
    test_images: int | None = None,
    *,
    site: Site | None = None,
) -> ImageSet:
    """`files` describes the training images and labels, then the test images and labels."""
    arrays = [_read_idx(data_dir, site, **file) for file in files]
    return _image_set(*arrays).first(train_images, test_images)


def load_fashion_mini(data_dir: Path, sha256: str) -> ImageSet:
    damaged = UserError(f"{MINI_FILE} does not match its checksum. Install delta-bench again.")
    try:
        with np.load(MINI_FILE) as file:
            data = _image_set(*(file[key] for key in ("x_train", "y_train", "x_test", "y_test")))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise damaged from error
    if data.sha256() != sha256:
        raise damaged
    return data


def _image_set(*arrays: NDArray[np.uint8]) -> ImageSet:
    train, test = (Split(x[:, None], y.astype(np.int64)) for x, y in (arrays[:2], arrays[2:]))
    return ImageSet(train, test, CLASS_NAMES)


def _read_idx(
    data_dir: Path, site: Site | None, name: str, packed_md5: str, unpacked_sha256: str
) -> NDArray[np.uint8]:
    """Find or download a file. Debian packs them differently, so either checksum identifies one."""

    def unpacked(path: Path) -> bytes | None:
        content = path.read_bytes()
        official = hashlib.md5(content, usedforsecurity=False).hexdigest() == packed_md5
        try:
            content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        except (OSError, EOFError, zlib.error):
            return None
        is_sound = official or hashlib.sha256(content).hexdigest() == unpacked_sha256
        return content if is_sound else None

    folders = [data_dir / "fashion_mnist", data_dir / "FashionMNIST" / "raw", data_dir, DEBIAN_DIR]
    paths = [folder / file for folder in folders for file in (f"{name}.gz", name)]
    hint = ", or install Debian's dataset-fashion-mnist"
    packed = RemoteFile(f"{URL}{name}.gz", lambda path: unpacked(path) is not None, hint)
    path = next(filter(Path.is_file, paths), None) or obtain(packed, folders, site)
    if (content := unpacked(path)) is None:
        raise corrupt(path)
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape).copy()
