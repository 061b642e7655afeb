"""A cell as files for other people's code: its images and weak labels, and never the true ones."""

import io
import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchmark.config.cell import Cell, settings_id
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.datasets.loading import build_data, corrupted
from benchmark.datasets.spaces import FeatureSpace, PixelSpace
from benchmark.errors import UserError
from benchmark.evaluation.evaluate import samples_per_class, scored_images
from benchmark.reporting.results import format_override
from benchmark.support.files import class_folders, csv_of, partial_beside, write_json
from benchmark.training.build import build_encoder
from benchmark.training.runtime import feature_cache, first_device
from delta_core import WeakLabels
from delta_core.data.datasets import in_parts
from delta_core.support.seeding import stream

ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Task:
    """All that a method would get from a cell, and what it must give back."""

    cell: Cell
    data: ImageSet
    labels: WeakLabels
    space: PixelSpace | FeatureSpace

    @classmethod
    def of(cls, cell: Cell, site: Site) -> "Task":
        data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
        if (settings := cell.training.space) is None:
            return cls(cell, data, labels, PixelSpace(data.image_shape))
        # The components are kept, so that latents mean the same when they come back to be scored.
        folder = site.cache_dir / "spaces" / settings_id([asdict(settings), data.train.sha256()])
        encoder = build_encoder("space.encoder", settings.encoder, settings.side, site)
        return cls(cell, data, labels, FeatureSpace(settings, encoder, data.train, folder))

    @property
    def test(self) -> Split:
        return scored_images(self.cell, self.data)

    @property
    def samples_per_class(self) -> int:
        return samples_per_class(self.cell, self.data)

    @property
    def side(self) -> int:
        """Images are given at this size, and samples are read at it."""
        if self.space.is_pixels:
            return self.data.image_shape[-1]
        images = self.data.train.originals
        return (
            images.images.shape[-1] if isinstance(images, ImageArray) else self.space.encoder.side
        )

    def pixels(self, split: Split) -> NDArray[np.uint8]:
        return split.images[:] if self.space.is_pixels else split.originals.read(self.side)


def shuffled(count: int) -> NDArray[np.int64]:
    """List the rows in the order of their files, since a dataset's own may show the classes."""
    return torch.randperm(count, generator=stream(0, "exported rows")).numpy()


def file_name(split: str, number: int) -> str:
    return f"{split}/{number:07d}.png"


def export_task(cell: Cell, site: Site, out_dir: Path, typed: Mapping[str, Any]) -> str:
    """Write the folder, which appears only once it is whole, and return its README."""
    if out_dir.exists() and (not out_dir.is_dir() or any(out_dir.iterdir())):
        raise UserError(f"out_dir={out_dir} holds other files. Name a new or an empty folder.")
    task, cache = Task.of(cell, site), feature_cache(site, first_device(site.device))
    names, labels = task.data.class_names, task.labels[torch.from_numpy(shuffled(len(task.labels)))]
    with partial_beside(out_dir.absolute()) as folder:
        for name, split in {"train": task.data.train, "test": task.test}.items():
            (folder / name).mkdir(parents=True)
            order = shuffled(len(split))
            parts = (task.pixels(split[rows]) for rows in in_parts(order, ROWS_AT_ONCE))
            for number, pixels in enumerate(image for part in parts for image in part):
                (folder / file_name(name, number)).write_bytes(_png(pixels))
            if len(split) and not task.space.is_pixels:
                latents = task.space.inputs(split, cache).flatten(1).numpy()
                np.save(folder / f"{name}_latents.npy", latents[order])
        np.save(folder / "train_mask.npy", labels.mask.numpy())
        (folder / "labels.csv").write_bytes(_table(labels, names).encode())
        about = {key: x for key, x in cell.coordinates.items() if key != "method"}
        about |= {"class_names": names, "class_folders": class_folders(names)}
        about |= {"samples_per_class": task.samples_per_class}
        write_json(folder / "task.json", about | {"labels_sha256": task.labels.sha256()})
        (folder / "README.txt").write_text(readme := _readme(task, typed), encoding="utf-8")
        folder.replace(out_dir.absolute())
    return readme


def _png(pixels: NDArray[np.uint8]) -> bytes:
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _table(labels: WeakLabels, names: tuple[str, ...]) -> str:
    rows = zip(labels.mask.numpy(), labels.doubtful.tolist(), strict=True)
    lines = (
        {
            "file": file_name("train", number),
            "label": "" if mask.all() else "|".join(names[c] for c in np.flatnonzero(mask)),
            "may_be_wrong": str(is_doubtful).lower(),
        }
        for number, (mask, is_doubtful) in enumerate(rows)
    )
    return csv_of(["file", "label", "may_be_wrong"], lines)


def _readme(task: Task, typed: Mapping[str, Any]) -> str:
    cell, count = task.cell, task.samples_per_class
    said = [
        f"This is {cell.dataset.label} with the labels {cell.annotation.label}, at seed "
        f"{cell.seed} and in profile {cell.profile}. labels.csv labels the images in train/: a|b "
        "is a set of candidates, and a blank is no label. train_mask.npy has the same as a row of "
        "possible classes for each image, in the order of task.json's class_names.",
        f"Draw {count:,} samples of each class, as images in a folder for each of task.json's "
        "class_folders. Classify the images in test/, in a CSV file with the columns file and "
        "predicted, as in test/0000000.png and a class's name. Either of the two is enough. "
        "Samples must not copy the training images.",
    ]
    if not task.space.is_pixels:
        said.append(
            "train_latents.npy and test_latents.npy have a row for each file, in order, and are "
            "all that this profile's methods see. In place of a class's folder, you may give its "
            f"samples as CLASS.npy, an array of {count:,} x {task.space.shape[-1]} latents."
        )
    settings = dict(typed) | {"seed": cell.seed, "profile": cell.profile}
    command = shlex.join(["delta-bench", "score", *(format_override(*x) for x in settings.items())])
    paragraphs = [textwrap.fill(text, 80) for text in said]
    return "\n\n".join([*paragraphs, f"{command} \\\n    name=NAME samples=DIR predictions=FILE\n"])
