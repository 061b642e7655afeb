"""Saving a finished run's model in its folder, and opening it again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from baselines.pretrained import encoder
from benchmark.config.cell import Cell, locate
from benchmark.config.metadata import is_folder
from benchmark.config.networks import PRETRAINED
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageFiles, ImageSet
from benchmark.datasets.loading import build_data, corrupted
from benchmark.errors import UserError
from benchmark.evaluation.inference import Predictor
from benchmark.runs.migrations import has_other_features
from benchmark.runs.progress import OnProgress
from benchmark.runs.records import DamagedResultError, cell_of, read_result
from benchmark.support.files import write_atomically
from benchmark.support.tensor_files import (
    DamagedFileError,
    load_tensors,
    save_tensors,
    tensors_sha256,
)
from benchmark.training.build import build_method
from benchmark.training.checkpoints import Checkpoint, newest_first
from benchmark.training.runtime import first_device
from delta_core import DiffusionMethod, Inference, Method, WeakLabels
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.training.model import NETWORKS, WEIGHTS, is_exportable, model_file

TASK = "task.safetensors"  # It holds the weak labels, the class names and the images' format.


@dataclass(frozen=True)
class StoredRun:
    cell: Cell
    method: Method
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...]
    bit_depth: int | None
    labels: WeakLabels
    result: Path

    @property
    def heun_steps(self) -> int:
        e = self.cell.evaluation
        return Inference.sampler_steps if e.sampler == "ipndm" else e.sampler_steps


def save_model(
    folder: Path, cell: Cell, data: ImageSet, labels: WeakLabels, method: Method
) -> None:
    task, tensors = _task(data), {"mask": labels.mask, "trusted": labels.trusted}
    save_tensors(folder / TASK, tensors, task | {"encoder_version": encoder.VERSION})
    network = cell.method.arguments.get("network")
    if cell.training.space or not (isinstance(network, dict) and is_exportable(method)):
        return
    # A user's function may return a built-in network, and take other arguments than it does.
    target = network["_target_"]
    if target == PRETRAINED or locate("network", target) in NETWORKS.values():
        assert isinstance(method, DiffusionMethod)
        content = model_file(method, network_arguments(method, network), **task)
        write_atomically(folder / WEIGHTS, content)


def _task(data: ImageSet) -> dict[str, Any]:
    depth = files.bit_depth if isinstance(files := data.train.source, ImageFiles) else None
    return {"class_names": data.class_names, "image_shape": data.image_shape, "bit_depth": depth}


def require_pixels(cell: Cell) -> None:
    if cell.training.space:
        raise UserError(
            f"this run of profile {cell.profile} generates features, not images. Its samples.png "
            "shows what they stand for.\nFor new images, train with profile=pretrained or small."
        )


def network_arguments(method: DiffusionMethod, written: dict[str, Any]) -> dict[str, Any]:
    """Return what builds its network again. A fine-tuned one then needs no pretrained files."""
    if isinstance(network := method.teacher.network, DiffusersUNet):
        return network.arguments
    return {key: x for key, x in written.items() if key != "_target_"}


def open_run(folder: Path, site: Site, device: torch.device) -> StoredRun:
    """Rebuild a finished run's method from its checkpoint. Nothing in the folder changes."""
    results, checkpoints = sorted(folder.glob("result*.json")), newest_first(folder)
    if not results or not checkpoints:
        inside = sorted(x.parent for x in folder.glob("*/result.json"))[:1]
        hint = f" Name one run, such as run={inside[0]}." if inside else ""
        raise UserError(f"{folder} is not a finished run: it lacks a result or a checkpoint.{hint}")
    try:
        result = read_result(latest := min(results, key=lambda path: len(path.name)))
        checkpoint, cell = Checkpoint.read(checkpoints[0]), cell_of(result)
        if (folder / TASK).exists() or is_folder(cell.dataset.settings()):
            tensors, task = load_tensors(folder / TASK)
            labels = WeakLabels(tensors["mask"], tensors["trusted"])
        else:  # The run lacks the file, but its dataset can be loaded again.
            data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
            task = _task(data)
    except (DamagedResultError, DamagedFileError) as error:
        raise UserError(str(error)) from error
    names, shape = tuple(task["class_names"]), tuple(task["image_shape"])
    # An oracle's side information only served its training.
    true, space = torch.zeros(len(labels), dtype=torch.long), cell.training.space
    method = build_method(cell, labels, space.shape if space else shape, true, site)
    frozen = method.frozen_encoder
    if isinstance(frozen, encoder.ImageEncoder) and has_other_features(task, frozen.architecture):
        raise UserError(
            f"{folder} was trained on features that an earlier release read wrongly from its "
            "encoder. Delete the folder, and train it again."
        )
    checkpoint.load_into(method)
    if tensors_sha256(method.evaluated_tensors()) != result["weights_sha256"]:
        raise UserError(f"{checkpoints[0]} does not hold the weights that the result is of")
    method.to(device).eval()
    return StoredRun(cell, method, names, shape, task.get("bit_depth"), labels, latest)


def open_for_use(folder: Path, site: Site, on_progress: OnProgress) -> tuple[StoredRun, Predictor]:
    torch.set_num_threads(site.threads)
    run = open_run(folder, site, device := first_device(site.device))
    return run, Predictor(run.method, run.image_shape, len(run.class_names), device, on_progress)


def require_replaceable(paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> None:
    """A command may replace its own earlier output, but nothing that a user has made or edited."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise UserError(
                f"{path} is there already, and is not as this command writes it.\n"
                "Name another place, or add overwrite=true."
            )
