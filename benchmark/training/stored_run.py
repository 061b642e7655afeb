"""Opening a finished run again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from baselines.pretrained import encoder
from benchmark.config.cell import Cell
from benchmark.config.metadata import is_folder
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageFiles, ImageSet
from benchmark.datasets.loading import build_data, corrupted
from benchmark.errors import UserError
from benchmark.runs.migrations import has_other_features
from benchmark.runs.records import DamagedResultError, cell_of, read_result
from benchmark.support.tensor_files import DamagedFileError, load_tensors, tensors_sha256
from benchmark.training.build import build_method
from benchmark.training.checkpoints import Checkpoint, newest_first
from delta_core import Inference, Method, WeakLabels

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


def task_of(data: ImageSet) -> dict[str, Any]:
    depth = files.bit_depth if isinstance(files := data.train.source, ImageFiles) else None
    return {"class_names": data.class_names, "image_shape": data.image_shape, "bit_depth": depth}


def open_run(
    folder: Path, site: Site, device: torch.device, evaluation_id: str | None = None
) -> StoredRun:
    """Rebuild a finished run's method from its checkpoint. Nothing in the folder changes.

    It gets the settings of its latest evaluation, unless an earlier one is named.
    """
    results, checkpoints = sorted(folder.glob("result*.json")), newest_first(folder)
    if not results or not checkpoints:
        inside = sorted(x.parent for x in folder.glob("*/result.json"))[:1]
        hint = f" Name one run, such as {inside[0]}." if inside else ""
        raise UserError(f"{folder} is not a finished run: it lacks a result or a checkpoint.{hint}")
    try:
        latest = min(results, key=lambda path: len(path.name))
        if evaluation_id and read_result(latest)["evaluation_id"] != evaluation_id:
            latest = folder / f"result.{evaluation_id}.json"
        if not latest.exists():
            raise UserError(f"{folder} lacks evaluation {evaluation_id}. Run its command again.")
        result = read_result(latest)
        checkpoint, cell = Checkpoint.read(checkpoints[0]), cell_of(result)
        if (folder / TASK).exists() or is_folder(cell.dataset.settings()):
            tensors, task = load_tensors(folder / TASK)
            labels = WeakLabels(tensors["mask"], tensors["trusted"])
        else:  # The run lacks the file, but its dataset can be loaded again.
            data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
            task = task_of(data)
    except (DamagedResultError, DamagedFileError) as error:
        raise UserError(str(error)) from error
    names, shape = tuple(task["class_names"]), tuple(task["image_shape"])
    # An oracle's side information only served its training.
    method = build_method(cell, labels, shape, torch.zeros(len(labels), dtype=torch.long), site)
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
