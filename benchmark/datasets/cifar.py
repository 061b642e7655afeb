"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), from the official Python archives."""

import hashlib
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.pickles import load_pickled_dict
from benchmark.downloads import Published, corrupt, has_digest, obtain
from benchmark.errors import UserError
from benchmark.planning.settings import Site

URL = "https://www.cs.toronto.edu/~kriz/"


def load_cifar(
    data_dir: Path,
    source: Mapping[str, Any],
    train_images: int | None = None,
    test_images: int | None = None,
    *,
    site: Site | None = None,
) -> ImageSet:
    """`source` names and pins the files. The counts keep only the first images of each split."""
    return read_cifar(data_dir, source, site).first(train_images, test_images)


def read_cifar(data_dir: Path, source: Mapping[str, Any], site: Site | None) -> ImageSet:
    """`source["files"]` lists the training batches in order, the test batch, and the meta file."""
    pinned = {file["name"]: file["md5"] for file in source["files"]}
    # torchvision unpacks into its root, and people often give each dataset a root of its own.
    roots = [data_dir, data_dir / source["name"], data_dir / source["name"].upper()]
    folders = [root / source["folder"] for root in roots] + [data_dir]
    whole = [folder for folder in folders if all((folder / name).is_file() for name in pinned)]
    if whole:
        where, contents = whole[0], {name: (whole[0] / name).read_bytes() for name in pinned}
    else:
        archive = Published(URL + source["archive"], has_digest("md5", source["md5"]))
        where = obtain(archive, roots, site)
        contents = _members(where, source["folder"], list(pinned))
    for name, md5 in pinned.items():
        if hashlib.md5(contents[name], usedforsecurity=False).hexdigest() != md5:
            raise corrupt(where / name)

    *train, test, meta = (load_pickled_dict(contents[name], where / name) for name in pinned)
    fine = "fine_" if "fine_label_names" in meta else ""
    names = tuple(meta[f"{fine}label_names"])
    return ImageSet(_split(train, f"{fine}labels"), _split([test], f"{fine}labels"), names)


def _members(archive: Path, folder: str, names: Sequence[str]) -> dict[str, bytes]:
    """Read in one pass and never unpacked, so the archive's folder may be read-only."""
    wanted, contents = {f"{folder}/{name}": name for name in names}, {}
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if member.name in wanted and (file := tar.extractfile(member)):
                contents[wanted[member.name]] = file.read()
    if lacking := [name for name in names if name not in contents]:
        raise UserError(f"{archive} lacks {folder}/{lacking[0]}. Replace it.")
    return contents


def _split(batches: Sequence[Mapping[str, Any]], labels_key: str) -> Split:
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch[labels_key] for batch in batches])
    return Split(images, labels.astype(np.int64))
