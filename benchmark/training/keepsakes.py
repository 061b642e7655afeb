"""What a finished run keeps so that its model can be used without the training data."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError
from benchmark.files import write_atomically
from benchmark.planning.cell import Cell, Component
from benchmark.planning.own_data import is_folder
from benchmark.planning.settings import Evaluation, Site, Training
from benchmark.runs.result_file import DamagedResultError, read_result
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors, tensors_sha256
from benchmark.training.build import build_data, build_labels, build_method
from benchmark.training.checkpoints import FORMAT, newest_first
from delta_core import DiffusionMethod, Method, WeakLabels
from delta_core.model import is_exportable, model_file

TASK = "task.safetensors"  # the weak labels, the class names and the images' shape
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Finished:
    cell: Cell
    method: Method
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...]


def keep(folder: Path, cell: Cell, data: ImageSet, labels: WeakLabels, method: Method) -> None:
    about = {"class_names": data.class_names, "image_shape": data.image_shape}
    save_tensors(folder / TASK, {"mask": labels.mask, "trusted": labels.trusted}, about)
    network = cell.method.arguments.get("network")
    built_in = isinstance(network, dict) and network["_target_"].startswith("delta_core.")
    if built_in and network and isinstance(method, DiffusionMethod) and is_exportable(method):
        arguments = {key: x for key, x in network.items() if key != "_target_"}
        content = model_file(method, arguments, data.class_names, data.image_shape)
        write_atomically(folder / WEIGHTS, content)


def open_run(folder: Path, site: Site, device: torch.device) -> Finished:
    """The folder is only read."""
    results, checkpoints = sorted(folder.glob("result*.json")), newest_first(folder)
    if not results or not checkpoints:
        inside = sorted(x.parent for x in folder.glob("*/result.json"))[:1]
        hint = f" Name one run, such as run={inside[0]}." if inside else ""
        raise UserError(f"{folder} is not a finished run: it lacks a result or a checkpoint.{hint}")
    try:
        result = read_result(min(results, key=lambda path: len(path.name)))
        tensors, info = load_tensors(checkpoints[0])
        if info["format"] > FORMAT:
            raise UserError(f"{checkpoints[0]} was written by a newer delta-bench. Upgrade.")
        cell = _cell_of(result)
        labels, class_names, shape = _task(folder, cell, site)
    except (DamagedResultError, DamagedFileError) as error:
        raise UserError(str(error)) from error
    # An oracle's side information only served its training.
    method = build_method(cell, labels, shape, torch.zeros(len(labels), dtype=torch.long), site)
    state = {k.removeprefix("method."): x for k, x in tensors.items() if k.startswith("method.")}
    try:
        method.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(f"{checkpoints[0]} does not fit the method's code as it is now") from error
    if tensors_sha256(method.evaluated_tensors()) != result["weights_sha256"]:
        raise UserError(f"{checkpoints[0]} does not hold the weights that the result is of")
    return Finished(cell, method.to(device).eval(), class_names, shape)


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
