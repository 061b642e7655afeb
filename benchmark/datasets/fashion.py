"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), and the part of it that ships in this package."""

import gzip
import hashlib
import logging
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError
from benchmark.files import write_atomically

log = logging.getLogger(__name__)

CLASS_NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
MINI_FILE = Path(__file__).with_name("fashion_mini.npz")
DEBIAN_DIR = Path("/usr/share/datasets/fashion-mnist")
URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class IdxFile:
    """Debian packs the files differently, so either checksum identifies one."""

    name: str
    packed_md5: str
    unpacked_sha256: str

    def parse(self, content: bytes) -> NDArray[np.uint8] | None:
        """The array in `content`, gzipped or not, or None if this is some other file."""
        official = hashlib.md5(content, usedforsecurity=False).hexdigest() == self.packed_md5
        try:
            content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        except (OSError, EOFError, zlib.error):
            return None
        if not official and hashlib.sha256(content).hexdigest() != self.unpacked_sha256:
            return None
        rank = content[3]
        shape = np.frombuffer(content, ">u4", count=rank, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape).copy()


def load_fashion_mnist(data_dir: Path, files: Sequence[dict[str, Any]]) -> ImageSet:
    """`files` describes the training images and labels, then the test images and labels."""
    arrays = [_find_or_download(IdxFile(**file), data_dir) for file in files]
    return _image_set(*arrays)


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


def _find_or_download(file: IdxFile, data_dir: Path) -> NDArray[np.uint8]:
    own_dir = data_dir / "fashion_mnist"
    for folder in (own_dir, data_dir / "FashionMNIST" / "raw", data_dir, DEBIAN_DIR):
        for path in (folder / f"{file.name}.gz", folder / file.name):
            if path.is_file():
                if (array := file.parse(path.read_bytes())) is None:
                    raise UserError(f"{path} fails its checksum. Delete or replace it.")
                return array

    url = f"{URL}{file.name}.gz"
    fix = f"Put that file in {own_dir}, or install Debian's dataset-fashion-mnist."
    log.info("Downloading %s", url)
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise UserError(f"cannot download {url} ({error}).\n{fix}") from error
    if (array := file.parse(content)) is None:
        raise UserError(f"the download of {url} fails its checksum.\n{fix}")
    write_atomically(own_dir / f"{file.name}.gz", content)
    return array
