"""A finished run's model: exporting it, opening it again, and sampling and classifying with it."""

import csv
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from benchmark.config.cell import Cell, locate
from benchmark.config.metadata import is_folder
from benchmark.config.networks import PRETRAINED
from benchmark.config.settings import SAMPLING, check_sampling
from benchmark.config.site import Site
from benchmark.datasets.cache import encoded
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.importing.images import Listing, decode_images, with_channels
from benchmark.datasets.importing.labels import Classes
from benchmark.datasets.importing.problems import Findings, printable
from benchmark.datasets.loading import build_data, build_labels
from benchmark.datasets.spaces import PROJECTION, stored_projection
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, captioned_png, image_png, is_ours
from benchmark.evaluation.inference import (
    Predictor,
    inference_batch_size,
    inference_of,
    require_sampler,
)
from benchmark.runs.progress import OnProgress
from benchmark.runs.records import DamagedResultError, cell_of, read_result
from benchmark.support.files import csv_of, csv_untext, write_atomically
from benchmark.support.tensor_files import (
    DamagedFileError,
    load_tensors,
    save_tensors,
    tensors_sha256,
)
from benchmark.training.build import build_encoder, build_method
from benchmark.training.checkpoints import Checkpoint, newest_first
from benchmark.training.runtime import first_device
from delta_core import DiffusionMethod, FeatureMethod, Inference, Method, WeakLabels
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.training.model import NETWORKS, WEIGHTS, is_exportable, model_file

log = logging.getLogger(__name__)

TASK = "task.safetensors"  # the weak labels, the class names and the images' shape

BYTES_AT_ONCE = 500_000_000  # of images to classify


@dataclass(frozen=True)
class FinishedRun:
    cell: Cell
    method: Method
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...]


@dataclass(frozen=True)
class StoredRun(FinishedRun):
    """With what else its folder holds."""

    labels: WeakLabels
    result: Path

    @property
    def heun_steps(self) -> int:
        e = self.cell.evaluation
        return Inference.sampler_steps if e.sampler == "ipndm" else e.sampler_steps


def save_model(
    folder: Path, cell: Cell, data: ImageSet, labels: WeakLabels, method: Method
) -> None:
    about = {"class_names": data.class_names, "image_shape": data.image_shape}
    save_tensors(folder / TASK, {"mask": labels.mask, "trusted": labels.trusted}, about)
    network = cell.method.arguments.get("network")
    if (
        cell.training.space is None
        and isinstance(network, dict)
        and isinstance(method, DiffusionMethod)
        and _can_export(method, network)
    ):
        arguments = network_arguments(method, network)
        content = model_file(method, arguments, data.class_names, data.image_shape)
        write_atomically(folder / WEIGHTS, content)


def _can_export(method: Method, network: dict[str, Any]) -> bool:
    """A user's function may return a built-in network, and take other arguments than it does."""
    target = network["_target_"]
    is_ours = target == PRETRAINED or locate("network", target) in NETWORKS.values()
    return is_ours and is_exportable(method)


def require_pixels(cell: Cell) -> None:
    if cell.training.space:
        raise UserError(
            f"this run of profile {cell.profile} generates features, not images. Its samples.png "
            "shows what they stand for.\nFor new images, train with profile=pretrained or small."
        )


def network_arguments(method: DiffusionMethod, written: dict[str, Any]) -> dict[str, Any]:
    """Those that build its network again. A fine-tuned one then needs no pretrained files."""
    if isinstance(network := method.teacher.network, DiffusersUNet):
        return network.arguments
    return {key: x for key, x in written.items() if key != "_target_"}


def open_run(folder: Path, site: Site, device: torch.device) -> StoredRun:
    """The folder is only read."""
    results, checkpoints = sorted(folder.glob("result*.json")), newest_first(folder)
    if not results or not checkpoints:
        inside = sorted(x.parent for x in folder.glob("*/result.json"))[:1]
        hint = f" Name one run, such as run={inside[0]}." if inside else ""
        raise UserError(f"{folder} is not a finished run: it lacks a result or a checkpoint.{hint}")
    try:
        result = read_result(latest := min(results, key=lambda path: len(path.name)))
        checkpoint, cell = Checkpoint.read(checkpoints[0]), cell_of(result)
        labels, class_names, shape = _task(folder, cell, site)
    except (DamagedResultError, DamagedFileError) as error:
        raise UserError(str(error)) from error
    # An oracle's side information only served its training.
    true, space = torch.zeros(len(labels), dtype=torch.long), cell.training.space
    method = build_method(cell, labels, space.shape if space else shape, true, site)
    checkpoint.load_into(method)
    if tensors_sha256(method.evaluated_tensors()) != result["weights_sha256"]:
        raise UserError(f"{checkpoints[0]} does not hold the weights that the result is of")
    return StoredRun(cell, method.to(device).eval(), class_names, shape, labels, latest)


def _task(
    folder: Path, cell: Cell, site: Site
) -> tuple[WeakLabels, tuple[str, ...], tuple[int, ...]]:
    """A run that lacks the file has a dataset that can be loaded again."""
    if (folder / TASK).exists() or is_folder(cell.dataset.settings()):
        tensors, about = load_tensors(folder / TASK)
        labels = WeakLabels(tensors["mask"], tensors["trusted"])
        return labels, tuple(about["class_names"]), tuple(about["image_shape"])
    data = build_data(cell, site.data_dir, site)
    return build_labels(cell, data), data.class_names, data.image_shape


def _class_folders(names: Sequence[str], layout: str) -> list[str]:
    if layout == "numbered":
        return [re.sub(r"[^\w-]", "_", f"{index}-{name[:40]}") for index, name in enumerate(names)]
    plain = [re.sub(r'^[. ]|[<>:"/\\|?*\x00-\x1f]|[. ]$', "_", name[:60]) or "_" for name in names]
    if len({name.casefold() for name in plain}) < len(plain):  # two classes would share a folder
        return [f"{index:03d}-{name}" for index, name in enumerate(plain)]
    return plain


def _require_ours(paths: Sequence[Path], is_own: Callable[[Path], bool]) -> None:
    for path in paths:
        if path.exists() and not is_own(path):
            raise UserError(
                f"{path} is there already, and is not as this command writes it.\n"
                "Name another place, or add overwrite=true."
            )


def _is_predictions(path: Path) -> bool:
    """And not corrected by hand: each row still names its likeliest class."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            header = next(rows := csv.reader(file))
            if header[:2] != ["file", "predicted"] or not header[2:]:
                return False
            place = {name: index for index, name in enumerate(header)}
            return all(
                float(row[place[f"p({csv_untext(row[1])})"]]) == max(map(float, row[2:]))
                for row in rows
            )
        except (StopIteration, ValueError, LookupError, csv.Error):
            return False


class TrainedModel:
    def __init__(self, folder: Path, site: Site, on_progress: OnProgress) -> None:
        torch.set_num_threads(site.threads)
        device = first_device(site.device)
        self.run = run = open_run(folder, site, device)
        shape, classes = run.image_shape, len(run.class_names)
        passes = inference_batch_size(shape, device)
        self._predictor = Predictor(run.method, shape, classes, device, passes, on_progress)
        self._inference = replace(inference_of(run.cell), input_sigma=0.0)
        space = run.cell.training.space
        self._encoder = build_encoder(space, site) if space else None

    @torch.no_grad()
    def sample(
        self,
        classes: Sequence[str] | None,
        count: int,
        seed: int,
        out_dir: Path,
        sampling: Mapping[str, Any] | None = None,
        layout: str = "numbered",
        overwrite: bool = False,
    ) -> Path:
        """A folder for each class, and a grid of their first images, which is returned.

        An `imagefolder` has the classes' own names, and no grid, which would pass for an image.
        """
        names, method = self.run.class_names, self.run.cell.method.name
        if not self.run.method.can_sample:
            raise UserError(f"{method} only classifies. Name a diffusion method's run.")
        require_pixels(self.run.cell)
        wanted = list(dict.fromkeys(map(self._index, classes))) if classes else range(len(names))
        how, tag = self._sampling(sampling or {})
        folders, tag = _class_folders(names, layout), f"seed{seed}{tag}"
        paths = [out_dir / folders[c] / f"{tag}-{n:04d}.png" for c in wanted for n in range(count)]
        grid = out_dir / f"grid-{tag}.png"
        if not overwrite and out_dir != self.run.result.with_name("generated"):
            _require_ours([*paths, grid], is_ours)
        _, images = self._predictor.generate(wanted, count, replace(how, seed=seed))
        for path, image in zip(paths, images, strict=True):
            write_atomically(path, image_png(image))
        if layout == "imagefolder":
            return out_dir
        shown = images.unflatten(0, (len(wanted), count))[:MAX_COLUMNS, :ROWS]
        captions = [[names[index]] for index in wanted[:MAX_COLUMNS] for _ in shown[0]]
        title = f"Samples of {method}, seed {seed}"
        write_atomically(grid, captioned_png(shown.flatten(0, 1), captions, len(shown[0]), title))
        return grid

    @torch.no_grad()
    def classify(
        self, images: Path, out_file: Path, overwrite: bool = False, bit_depth: int | None = None
    ) -> tuple[int, list[str]]:
        """How many images got a row, and what is wrong with each of the others."""
        names, (channels, _, side) = self.run.class_names, self.run.image_shape
        if not self.run.method.can_predict:
            raise UserError(f"{self.run.cell.method.name} only samples, and cannot classify")
        _require_ours([] if overwrite else [out_file], _is_predictions)
        root, files = images.parent, [images.name]
        if not images.is_file():
            root, files = images, (listing := Listing(images)).images
            (skipped := Findings("")).note(
                "left out, as their suffix is not an image's", listing.others
            )
            for note in skipped.notes:
                log.warning("%s", printable(note))
        if not files:
            raise UserError(f"there is no image in {images}")
        if isinstance(method := self.run.method, FeatureMethod):  # as large as it saw in training
            channels, side = 3, method.encoder.side
        elif self._encoder:
            channels, side = 3, self._encoder.side
        faults, read, pieces = [], [], []
        at_once = max(1, BYTES_AT_ONCE // (3 * side**2))
        for some in (files[start : start + at_once] for start in range(0, len(files), at_once)):
            made = decode_images(root, some, side, bit_depth)
            faults += [f"{printable(some[i])} {why}" for i, why in sorted(made.faults.items())]
            if rows := [row for row in range(len(some)) if row not in made.faults]:
                pixels = torch.from_numpy(with_channels(made.images[rows], channels))
                inputs = self._latents(pixels) if self._encoder else pixels
                pieces.append(self._predictor.classify("classifying", inputs, self._inference))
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

    def _latents(self, pixels: torch.Tensor) -> torch.Tensor:
        folder = self.run.result.parent
        if not (self._encoder and (projection := stored_projection(folder))):
            raise UserError(f"{folder} has lost {PROJECTION}, without which it cannot classify")
        return projection.encode(encoded(self._encoder, pixels.to(self._predictor.device)))

    def _sampling(self, typed: Mapping[str, Any]) -> tuple[Inference, str]:
        """The paper's sampler but for what is `typed`, and that as part of a file's name.

        The run's latest evaluation may have been guided, and must not change what this draws.
        """
        values: dict[str, Any] = {key: getattr(Inference, key) for key in SAMPLING}
        values["sampler_steps"] = self.run.heun_steps
        values |= (typed := {key: x for key, x in typed.items() if x is not None})
        check_sampling(values)
        cell = replace(self.run.cell, evaluation=replace(self.run.cell.evaluation, **values))
        require_sampler(cell, self.run.method)
        words = [f"{key.rpartition('_')[2]}{x}".removeprefix("sampler") for key, x in typed.items()]
        return inference_of(cell), "".join(
            f"-{'_'.join(re.findall(r'[a-z0-9.]+', x))}" for x in words
        )

    def _index(self, name: str) -> int:
        try:
            (index,) = Classes(self.run.class_names, listed=True, several=False).indices(name)
        except ValueError as error:
            known = ", ".join(self.run.class_names)
            raise UserError(f"unknown class {name!r}.\nChoose from: {known}") from error
        return index
