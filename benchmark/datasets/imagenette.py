"""Imagenette (Howard 2019): ten classes of ImageNet (Deng et al. 2009), as small squares."""

import io
import logging
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath, PurePosixPath

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchmark.config.cell import settings_id
from benchmark.config.settings import require_count
from benchmark.config.site import Site
from benchmark.datasets.cache import cached_tensors
from benchmark.datasets.downloads import RemoteFile, find, has_digest, obtain
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError, unknown
from delta_core.data.decoding import central_square

log = logging.getLogger(__name__)

URL = "https://s3.amazonaws.com/fast-ai-imageclas/"
FOLDERS = {"160px": "imagenette2-160", "320px": "imagenette2-320", "full": "imagenette2"}
CLASSES = {
    **{"n01440764": "tench", "n02102040": "English springer", "n02979186": "cassette player"},
    **{"n03000684": "chain saw", "n03028079": "church", "n03394916": "French horn"},
    **{"n03417042": "garbage truck", "n03425413": "gas pump", "n03445777": "golf ball"},
    "n03888257": "parachute",
}


def load_imagenette(
    data_dir: Path,
    size: str,
    side: int,
    md5: Mapping[str, str],
    class_sizes: Mapping[str, list[int]],
    *,
    site: Site | None = None,
) -> ImageSet:
    """Read the archive of this `size`, or its unpacked folder. Its `val` split is the test set."""
    if size not in FOLDERS:
        raise unknown("dataset.size", size, FOLDERS)
    require_count("dataset.side", side, least=4)
    where = _locate(data_dir, size, md5[size], site)
    files = {name: x for x in sorted(where.glob("*/*/*")) if (name := _photo_name(x))}
    listing = [(str(name), x.stat().st_size, x.stat().st_mtime_ns) for name, x in files.items()]

    def convert() -> dict[str, torch.Tensor]:
        log.info("Converting %s to %dx%d (once)", where, side, side)
        unpacked = ((name, path.read_bytes()) for name, path in files.items())
        photos = unpacked if where.is_dir() else _in_archive(where)
        images = {name: _decode(content, side, where / name) for name, content in photos}
        return _by_split(images, class_sizes, where)

    key = settings_id([listing if where.is_dir() else md5[size], side, class_sizes])
    path = site.cache_dir / "converted" / f"imagenette-{key}.safetensors" if site else None
    arrays = cached_tensors(path, "Imagenette's conversion", convert)
    train, test = (
        Split(arrays[split].numpy(), np.arange(len(CLASSES)).repeat(class_sizes[split]))
        for split in ("train", "val")
    )
    return ImageSet(train, test, tuple(CLASSES.values()))


def _locate(data_dir: Path, size: str, md5: str, site: Site | None) -> Path:
    """Find the archive, or else its unpacked folder, which has no published checksum."""
    roots = [data_dir, data_dir / "imagenette", data_dir / "Imagenette"]
    others = [s for s, name in FOLDERS.items() if any((root / name).is_dir() for root in roots)]
    hint = f", or use the copy that you have with dataset.size={others[0]}" if others else ""
    file = RemoteFile(f"{URL}{FOLDERS[size]}.tgz", has_digest("md5", md5), hint)
    folders = [root / FOLDERS[size] for root in roots if (root / FOLDERS[size]).is_dir()]
    return (find(file, roots, site) or folders[0]) if folders else obtain(file, roots, site)


def _in_archive(archive: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            name = _photo_name(PurePosixPath(member.name))
            if name and member.isfile() and (file := tar.extractfile(member)):
                yield name, file.read()


def _photo_name(path: PurePath) -> PurePosixPath | None:
    """Return the split/class/name that ends a photo's path, or None for any other file."""
    name = PurePosixPath(*path.parts[-3:])
    in_place = len(name.parts) == 3 and name.parts[0] in ("train", "val")
    is_jpeg = name.suffix.lower() in (".jpeg", ".jpg") and not name.name.startswith(".")
    return name if in_place and is_jpeg else None


def _decode(content: bytes, side: int, path: Path) -> NDArray[np.uint8]:
    """Shrink the central square with Lanczos' filter, as EDM prepares its images."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            square = central_square(image.convert("RGB"), side, Image.Resampling.LANCZOS)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} is damaged: it is not a whole image. Replace it.") from error
    return np.asarray(square).transpose(2, 0, 1)


def _by_split(
    images: Mapping[PurePosixPath, NDArray[np.uint8]],
    class_sizes: Mapping[str, list[int]],
    where: Path,
) -> dict[str, torch.Tensor]:
    """Stack each split's images by class and then by file name, as torchvision orders them."""
    found, arrays = Counter(name.parts[:2] for name in images), {}
    for split in ("train", "val"):
        for folder, size in zip(CLASSES, class_sizes[split], strict=True):
            if found[split, folder] != size:
                raise UserError(
                    f"{where / split / folder} has {found[split, folder]} images, and should have "
                    f"{size}.\nUnpack the archive again, or delete {where} to have it downloaded."
                )
        names = [n for n in sorted(images) if n.parts[0] == split and n.parts[1] in CLASSES]
        arrays[split] = torch.from_numpy(np.stack([images[name] for name in names]))
    return arrays
