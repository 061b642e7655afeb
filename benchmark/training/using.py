"""Sampling and classifying with a finished run."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from benchmark.csv_text import csv_of
from benchmark.errors import UserError
from benchmark.files import write_atomically
from benchmark.folders.classes import Classes
from benchmark.folders.findings import printable
from benchmark.folders.listing import Listing
from benchmark.folders.squares import squares, with_channels
from benchmark.planning.settings import Site
from benchmark.training.calls import Caller, inference_of
from benchmark.training.evaluate import passes_a_call
from benchmark.training.keepsakes import open_run
from benchmark.training.loop import OnProgress
from benchmark.training.runtime import first_device
from benchmark.training.sheets import MAX_COLUMNS, ROWS, captioned_png, image_png
from delta_core import FeatureMethod

BYTES_AT_ONCE = 500_000_000  # of images to classify


class Trained:
    def __init__(self, folder: Path, site: Site, on_progress: OnProgress) -> None:
        torch.set_num_threads(site.threads)
        device = first_device(site.device)
        self.run = run = open_run(folder, site, device)
        shape, classes = run.image_shape, len(run.class_names)
        passes = passes_a_call(shape, device)
        self._caller = Caller(run.method, shape, classes, device, passes, on_progress)
        self._inference = replace(inference_of(run.cell), input_sigma=0.0)

    @torch.no_grad()
    def sample(self, classes: Sequence[str] | None, count: int, seed: int, out_dir: Path) -> Path:
        """A folder for each class, and a grid of their first images, which is returned."""
        names, method = self.run.class_names, self.run.cell.method.name
        if not self.run.method.can_sample:
            raise UserError(f"{method} only classifies. Name a diffusion method's run.")
        wanted = (
            list(dict.fromkeys(self._index(x) for x in classes)) if classes else range(len(names))
        )
        _, images = self._caller.generate(wanted, count, replace(self._inference, seed=seed))
        images = images.unflatten(0, (len(wanted), count))
        for index, own in zip(wanted, images, strict=True):
            folder = out_dir / re.sub(r"[^\w-]", "_", f"{index}-{names[index][:40]}")
            for number, image in enumerate(own):
                write_atomically(folder / f"seed{seed}-{number:04d}.png", image_png(image))
        shown = images[:MAX_COLUMNS, :ROWS]
        captions = [[names[index]] for index in wanted[:MAX_COLUMNS] for _ in shown[0]]
        title, grid = f"Samples of {method}, seed {seed}", out_dir / f"grid-seed{seed}.png"
        write_atomically(grid, captioned_png(shown.flatten(0, 1), captions, len(shown[0]), title))
        return grid

    @torch.no_grad()
    def classify(self, images: Path, out_file: Path) -> tuple[int, list[str]]:
        """How many images got a row, and what is wrong with each of the others."""
        names, (channels, _, side) = self.run.class_names, self.run.image_shape
        if not self.run.method.can_predict:
            raise UserError(f"{self.run.cell.method.name} only samples, and cannot classify")
        root = images.parent if images.is_file() else images
        if not (files := [images.name] if images.is_file() else Listing(root).images):
            raise UserError(f"there is no image in {images}")
        if isinstance(method := self.run.method, FeatureMethod):  # as large as it saw in training
            channels, side = 3, method.encoder.side
        faults, read, pieces = [], [], []
        at_once = max(1, BYTES_AT_ONCE // (3 * side**2))
        for some in (files[start : start + at_once] for start in range(0, len(files), at_once)):
            made = squares(root, some, side)
            faults += [f"{printable(some[i])} {why}" for i, why in sorted(made.faults.items())]
            if rows := [row for row in range(len(some)) if row not in made.faults]:
                pixels = torch.from_numpy(with_channels(made.images[rows], channels))
                pieces.append(self._caller.classify("classifying", pixels, self._inference))
                read += [some[row] for row in rows]
        if not read:
            return 0, faults
        columns = ["file", "predicted", *(f"p({name})" for name in names)]
        cells = (
            [printable(file), names[int(p.argmax())], *p.round(decimals=6).tolist()]
            for file, p in zip(read, torch.cat(pieces).double().softmax(dim=1), strict=True)
        )
        write_atomically(
            out_file, csv_of(columns, (dict(zip(columns, x, strict=True)) for x in cells))
        )
        return len(read), faults

    def _index(self, name: str) -> int:
        try:
            (index,) = Classes(self.run.class_names, listed=True, several=False).indices(name)
        except ValueError as error:
            known = ", ".join(self.run.class_names)
            raise UserError(f"unknown class {name!r}.\nChoose from: {known}") from error
        return index
