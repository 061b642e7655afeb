"""A finished run's model: exporting it, opening it again, and sampling and classifying with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch

from benchmark.config.cell import Cell, Component, locate
from benchmark.config.metadata import is_folder
from benchmark.config.settings import Evaluation, Training
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.importing.images import Listing, decode_images, with_channels
from benchmark.datasets.importing.labels import Classes
from benchmark.datasets.importing.problems import printable
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, captioned_png, image_png
from benchmark.evaluation.inference import Predictor, inference_batch_size, inference_of
from benchmark.files import csv_of, write_atomically
from benchmark.runs.folder import DamagedResultError, read_result
from benchmark.runs.progress import OnProgress
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors, tensors_sha256
from benchmark.training.build import build_method
from benchmark.training.checkpoints import Checkpoint, newest_first
from benchmark.training.runtime import first_device
from delta_core import DiffusionMethod, FeatureMethod, Method, WeakLabels
from delta_core.model import NETWORKS, is_exportable, model_file

TASK = "task.safetensors"  # the weak labels, the class names and the images' shape
WEIGHTS = "weights.safetensors"

BYTES_AT_ONCE = 500_000_000  # of images to classify


@dataclass(frozen=True)
class FinishedRun:
    cell: Cell
    method: Method
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...]


def save_model(
    folder: Path, cell: Cell, data: ImageSet, labels: WeakLabels, method: Method
) -> None:
    about = {"class_names": data.class_names, "image_shape": data.image_shape}
    save_tensors(folder / TASK, {"mask": labels.mask, "trusted": labels.trusted}, about)
    network = cell.method.arguments.get("network")
    if (
        isinstance(network, dict)
        and isinstance(method, DiffusionMethod)
        and _can_export(method, network)
    ):
        arguments = {key: x for key, x in network.items() if key != "_target_"}
        content = model_file(method, arguments, data.class_names, data.image_shape)
        write_atomically(folder / WEIGHTS, content)


def _can_export(method: Method, network: dict[str, Any]) -> bool:
    """A user's function may return a built-in network, and take other arguments than it does."""
    return is_exportable(method) and locate("network", network["_target_"]) in NETWORKS.values()


def open_run(folder: Path, site: Site, device: torch.device) -> FinishedRun:
    """The folder is only read."""
    results, checkpoints = sorted(folder.glob("result*.json")), newest_first(folder)
    if not results or not checkpoints:
        inside = sorted(x.parent for x in folder.glob("*/result.json"))[:1]
        hint = f" Name one run, such as run={inside[0]}." if inside else ""
        raise UserError(f"{folder} is not a finished run: it lacks a result or a checkpoint.{hint}")
    try:
        result = read_result(min(results, key=lambda path: len(path.name)))
        checkpoint, cell = Checkpoint.read(checkpoints[0]), _cell_of(result)
        labels, class_names, shape = _task(folder, cell, site)
    except (DamagedResultError, DamagedFileError) as error:
        raise UserError(str(error)) from error
    # An oracle's side information only served its training.
    method = build_method(cell, labels, shape, torch.zeros(len(labels), dtype=torch.long), site)
    checkpoint.load_into(method)
    if tensors_sha256(method.evaluated_tensors()) != result["weights_sha256"]:
        raise UserError(f"{checkpoints[0]} does not hold the weights that the result is of")
    return FinishedRun(cell, method.to(device).eval(), class_names, shape)


def _task(
    folder: Path, cell: Cell, site: Site
) -> tuple[WeakLabels, tuple[str, ...], tuple[int, ...]]:
    """A run that lacks the file has a dataset that can be loaded again."""
    if (folder / TASK).exists() or is_folder(cell.dataset.settings()):
        tensors, about = load_tensors(folder / TASK)
        return WeakLabels(**tensors), tuple(about["class_names"]), tuple(about["image_shape"])
    data = build_data(cell, site.data_dir, site)
    return build_labels(cell, data), data.class_names, data.image_shape


def _cell_of(result: dict[str, Any]) -> Cell:
    s, evaluation = result["settings"], dict(result["settings"]["evaluation"])
    described = {group: s[group] for group in ("dataset", "annotation", "method")}
    described["extractor"] = evaluation.pop("extractor")
    del evaluation["version"]
    parts: dict[str, Any] = {
        group: Component(
            name=x["name"],
            target=x["_target_"],
            arguments={k: v for k, v in x.items() if k not in ("name", "_target_", "version")},
            label=x["name"],
            shown=result["display"].get(group, {}),
        )
        for group, x in described.items()
    }
    return Cell(
        **parts,
        seed=s["seed"],
        profile=s["profile"],
        training=Training(**{one.name: s[one.name] for one in fields(Training)}),
        evaluation=Evaluation(**evaluation),
        val_per_class=s.get("val_per_class"),
    )


class TrainedModel:
    def __init__(self, folder: Path, site: Site, on_progress: OnProgress) -> None:
        torch.set_num_threads(site.threads)
        device = first_device(site.device)
        self.run = run = open_run(folder, site, device)
        shape, classes = run.image_shape, len(run.class_names)
        passes = inference_batch_size(shape, device)
        self._predictor = Predictor(run.method, shape, classes, device, passes, on_progress)
        self._inference = replace(inference_of(run.cell), input_sigma=0.0)

    @torch.no_grad()
    def sample(self, classes: Sequence[str] | None, count: int, seed: int, out_dir: Path) -> Path:
        """A folder for each class, and a grid of their first images, which is returned."""
        names, method = self.run.class_names, self.run.cell.method.name
        if not self.run.method.can_sample:
            raise UserError(f"{method} only classifies. Name a diffusion method's run.")
        wanted = list(dict.fromkeys(map(self._index, classes))) if classes else range(len(names))
        _, images = self._predictor.generate(wanted, count, replace(self._inference, seed=seed))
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
            made = decode_images(root, some, side)
            faults += [f"{printable(some[i])} {why}" for i, why in sorted(made.faults.items())]
            if rows := [row for row in range(len(some)) if row not in made.faults]:
                pixels = torch.from_numpy(with_channels(made.images[rows], channels))
                pieces.append(self._predictor.classify("classifying", pixels, self._inference))
                read += [some[row] for row in rows]
        if not read:
            return 0, faults
        columns = ["file", "predicted", *(f"p({name})" for name in names)]
        cells = (
            [printable(file), names[int(p.argmax())], *p.round(decimals=6).tolist()]
            for file, p in zip(read, torch.cat(pieces).double().softmax(dim=1), strict=True)
        )
        lines = (dict(zip(columns, line, strict=True)) for line in cells)
        write_atomically(out_file, csv_of(columns, lines))
        return len(read), faults

    def _index(self, name: str) -> int:
        try:
            (index,) = Classes(self.run.class_names, listed=True, several=False).indices(name)
        except ValueError as error:
            known = ", ".join(self.run.class_names)
            raise UserError(f"unknown class {name!r}.\nChoose from: {known}") from error
        return index
