"""What cleaning is given: each image's name and label, and whatever else is known about it."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from benchmark.datasets.image_set import ImageFiles, ImageSet, Originals
from benchmark.datasets.importing.conversion import for_each_image
from benchmark.datasets.importing.row_facts import LeftOut, RowFacts
from delta_core import WeakLabels
from delta_core.data.datasets import in_parts
from delta_core.data.decoding import FULL_DEPTH, Decoder
from delta_core.data.looks import Looks, look_at

# It takes rows and the longest side, and returns a picture for each row that can still be read.
Pictures = Callable[[list[int], int], dict[int, bytes]]


@dataclass(frozen=True)
class Given:
    """`labels` are today's, after any decisions. Without images there are no `pictures`."""

    labels: WeakLabels
    class_names: Sequence[str]
    files: Sequence[str]
    facts: RowFacts
    pictures: Pictures | None = None
    annotator_names: Sequence[str] = ()
    left_out: Sequence[LeftOut] = ()

    @classmethod
    def in_dataset(cls, data: ImageSet, labels: WeakLabels, rows: Tensor | None = None) -> "Given":
        """Take the training images at `rows`, or by default all of them."""
        train, numbers = data.train, np.arange(len(labels))
        if rows is not None:
            train, labels, numbers = train[rows.numpy()], labels[rows], rows.numpy()
        files = [f"train/{n}" for n in numbers] if train.files is None else train.files.tolist()
        facts = train.facts or RowFacts.of(len(train))
        if train.given is None or not np.array_equal(train.given, labels.mask.numpy()):
            # A corruption has drawn these labels, so nobody has checked them.
            facts = replace(RowFacts.of(len(train)), split=facts.split, group=facts.group)
        labels = replace(labels, groups=torch.from_numpy(train.groups()))
        pictures = partial(_pictures, train.originals)
        return cls(labels, data.class_names, files, facts, pictures, data.annotators, data.left_out)

    @cached_property
    def checked(self) -> Tensor:
        """This is the class that a person has confirmed for each image, or -1."""
        mask = self.labels.mask
        is_checked = torch.from_numpy(self.facts.verified) & (mask.sum(dim=1) == 1)
        return torch.where(is_checked, mask.byte().argmax(dim=1), -1)

    def as_first_given(self) -> WeakLabels:
        """Undo the checking, which shows how the labels err. An unknown first label is blank."""
        if not (rows := (self.checked >= 0).nonzero()[:, 0].tolist()):
            return self.labels
        mask, trusted = self.labels.mask.clone(), self.labels.trusted.clone()
        for row in rows:
            earlier = self.facts.earlier[row] or range(self.labels.num_classes)
            mask[row], trusted[row] = False, len(earlier) > 1
            mask[row, list(earlier)] = True
        return replace(self.labels, mask=mask, trusted=trusted)

    def first_texts(self) -> NDArray[np.object_]:
        """Write each label as it was before any decision."""
        texts = label_texts(self.labels.mask.numpy(), self.class_names)
        for row in np.flatnonzero(self.facts.verified).tolist():
            if (earlier := self.facts.earlier[row]) is not None:
                texts[row] = "|".join(self.class_names[index] for index in earlier)
        return texts


def label_texts(mask: NDArray[np.bool_], names: Sequence[str]) -> NDArray[np.object_]:
    """Write each label as a table does: `cat`, `cat|dog`, or nothing if it is missing."""
    sizes, texts = mask.sum(axis=1), np.array(names, object)[mask.argmax(axis=1)]
    texts[sizes == len(names)] = ""
    for row in np.flatnonzero((sizes > 1) & (sizes < len(names))):
        texts[row] = "|".join(names[index] for index in np.flatnonzero(mask[row]).tolist())
    return texts


def looks_of(images: Originals) -> Looks:
    if isinstance(images, ImageFiles):
        return images.looks
    return Looks.of([look_at(_picture(x)) for part in in_parts(images.images) for x in part])


def as_jpeg(image: Image.Image, side: int) -> bytes:
    """Shrink a picture to fit the side. It keeps its shape."""
    if (scale := side / max(image.size)) < 1:
        size = max(1, round(scale * image.width)), max(1, round(scale * image.height))
        image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    image.save(buffer := io.BytesIO(), format="JPEG", quality=75 if max(image.size) > 64 else 95)
    return buffer.getvalue()


def _pictures(images: Originals, rows: list[int], side: int) -> dict[int, bytes]:
    chosen, found = images[np.array(rows, int)], {}

    def keep(place: int, image: Image.Image) -> None:
        found[rows[place]] = as_jpeg(image, side)

    if isinstance(chosen, ImageFiles):
        for_each_image(
            chosen.root, chosen.names.tolist(), keep, Decoder(chosen.bit_depth or FULL_DEPTH)
        )
    else:
        for place, pixels in enumerate(x for part in in_parts(chosen.images) for x in part):
            keep(place, _picture(pixels))
    return found


def _picture(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])
