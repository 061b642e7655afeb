"""A user's folder of images, which planning has read and checked already."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.originals import ImageFiles
from benchmark.errors import UserError
from benchmark.folders.collection import collect
from benchmark.planning.own_data import SOURCE
from benchmark.planning.settings import Site


def load_folder(
    data_dir: Path,
    sha256: str,
    lone_labels: str,  # for the annotation
    *,
    hints: Mapping[str, Any],
    site: Site | None = None,
) -> ImageSet:
    source = hints[SOURCE]
    found = collect(source, site.cache_dir if site else None)
    if found.sha256 != sha256:
        raise UserError(
            f"the images in {source.images} or their labels have changed since this cell was "
            "planned. Run the command again for the data as it is now."
        )
    files = ImageFiles(source.images, np.array(found.paths, object), found.digests)
    everything = Split(found.images, found.true, found.given, np.array(found.files, object), files)
    return ImageSet(everything[~found.is_test], everything[found.is_test], found.class_names)
