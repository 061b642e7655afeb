"""Imagenette (Howard 2019): ten classes of ImageNet (Deng et al. 2009), as small squares."""

import io
import logging
import tarfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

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
Photo = tuple[PurePosixPath, bytes]  # A photo has a path split/class/name, and its file's content.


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
    where, fingerprint, photos = _locate(data_dir, size, md5[size], site)

    def convert() -> dict[str, torch.Tensor]:
        log.info("Converting %s to %dx%d (once)", where, side, side)
        images = {name: _decode(content, side, where / name) for name, content in photos()}
        return _by_split(images, class_sizes, where)

    key = settings_id([fingerprint, side, class_sizes])
    path = site.cache_dir / "converted" / f"imagenette-{key}.safetensors" if site else None
    arrays = cached_tensors(path, "Imagenette's conversion", convert)
    train, test = (
        Split(arrays[split].numpy(), np.arange(len(CLASSES)).repeat(class_sizes[split]))
        for split in ("train", "val")
    )
    return ImageSet(train, test, tuple(CLASSES.values()))


def _locate(
    data_dir: Path, size: str, md5: str, site: Site | None
) -> tuple[Path, object, Callable[[], Iterable[Photo]]]:
    """The archive is preferred, since only it has a published checksum."""
    roots = [data_dir, data_dir / "imagenette", data_dir / "Imagenette"]
    others = [s for s, name in FOLDERS.items() if any((root / name).is_dir() for root in roots)]
    hint = f", or use the copy that you have with dataset.size={others[0]}" if others else ""
    file = RemoteFile(f"{URL}{FOLDERS[size]}.tgz", has_digest("md5", md5), hint)
    folders = [root / FOLDERS[size] for root in roots if (root / FOLDERS[size]).is_dir()]
    archive = find(file, roots, site) if folders else obtain(file, roots, site)
    if archive:
        return archive, md5, partial(_in_archive, archive)
    folder = folders[0]
    paths = {PurePosixPath(*path.parts[-3:]): path for path in sorted(folder.glob("*/*/*"))}
    paths = {name: path for name, path in paths.items() if _is_photo(name)}
    listing = [(str(name), p.stat().st_size, p.stat().st_mtime_ns) for name, p in paths.items()]
    return folder, listing, lambda: ((name, path.read_bytes()) for name, path in paths.items())


def _in_archive(archive: Path) -> Iterator[Photo]:
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            name = PurePosixPath(*PurePosixPath(member.name).parts[-3:])
            if member.isfile() and _is_photo(name) and (file := tar.extractfile(member)):
                yield name, file.read()


def _is_photo(name: PurePosixPath) -> bool:
    in_place = len(name.parts) == 3 and name.parts[0] in ("train", "val")
    return in_place and name.suffix.lower() in (".jpeg", ".jpg") and not name.name.startswith(".")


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
    """They are sorted by class and then by file name, as in torchvision."""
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
