"""Saving a finished run's model in its folder, and opening it for a command."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from baselines.pretrained import encoder
from baselines.pretrained.renderer import Renderer
from benchmark.config.cell import Cell, locate
from benchmark.config.networks import PRETRAINED
from benchmark.config.settings import home_expanded
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.spaces import PROJECTION, stored_projection
from benchmark.errors import UserError
from benchmark.evaluation.inference import Predictor
from benchmark.evaluation.pictures import Imager, open_renderer
from benchmark.runs.progress import OnProgress
from benchmark.runs.records import DamagedResultError, read_result
from benchmark.support.files import write_atomically
from benchmark.support.tensor_files import save_tensors
from benchmark.training.build import build_autoencoder, input_shape
from benchmark.training.runtime import first_device
from benchmark.training.stored_run import TASK, StoredRun, open_run, task_of
from delta_core import DiffusionMethod, Method, WeakLabels
from delta_core.data.spaces import Projection
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.training.model import NETWORKS, WEIGHTS, is_exportable, model_file


def save_model(
    folder: Path, cell: Cell, data: ImageSet, labels: WeakLabels, method: Method
) -> None:
    task, tensors = task_of(data), {"mask": labels.mask, "trusted": labels.trusted}
    save_tensors(folder / TASK, tensors, task | {"encoder_version": encoder.VERSION})
    network = cell.method.arguments.get("network")
    if cell.training.space or not (isinstance(network, dict) and is_exportable(method)):
        return
    # A user's function may return a built-in network, and take other arguments than it does.
    target = network["_target_"]
    if target == PRETRAINED or locate("network", target) in NETWORKS.values():
        assert isinstance(method, DiffusionMethod)
        content = model_file(
            method,
            network_arguments(method, network),
            **task,
            autoencoder=cell.training.autoencoder,
        )
        write_atomically(folder / WEIGHTS, content)


def network_arguments(method: DiffusionMethod, written: dict[str, Any]) -> dict[str, Any]:
    """Return what builds its network again. A fine-tuned one then needs no pretrained files."""
    if isinstance(network := method.teacher.network, DiffusersUNet):
        return network.arguments
    return {key: x for key, x in written.items() if key != "_target_"}


def open_for_use(
    folder: Path, site: Site, on_progress: OnProgress, evaluation_id: str | None = None
) -> tuple[StoredRun, Predictor]:
    torch.set_num_threads(site.threads)
    run = open_run(folder, site, device := first_device(site.device), evaluation_id)
    shape = input_shape(run.cell, run.image_shape, site)
    return run, Predictor(run.method, shape, len(run.class_names), device, on_progress)


def why_no_samples(run: StoredRun) -> str:
    is_renderer = isinstance(run.method, Renderer)
    return "knows no classes, and serves as renderer=DIR" if is_renderer else "only classifies"


def projection_of(run: StoredRun) -> Projection:
    if not (projection := stored_projection(folder := run.result.parent)):
        raise UserError(f"{folder} has lost {PROJECTION}, without which its latents mean nothing")
    return projection


def imager_of(run: StoredRun, site: Site, device: torch.device, renderer: str | None) -> Imager:
    """Return what turns the run's samples into images. A `renderer` replaces the run's own."""
    if not (run.cell.training.space or renderer):
        return Imager(run.image_shape, build_autoencoder(run.cell, run.image_shape, site))
    folder, evaluation_id = (home_expanded(renderer), None) if renderer else _own_renderer(run)
    opened = open_renderer(run.cell, folder, evaluation_id, site, device)
    return Imager.of(opened, site, projection_of(run))


def _own_renderer(run: StoredRun) -> tuple[Path, str]:
    """It is in the folder beside the run's, and any of the run's evaluations may have used it."""
    for path in [run.result, *sorted(run.result.parent.glob("result*.json"))]:
        with suppress(DamagedResultError):
            if named := read_result(path)["settings"]["evaluation"].get("renderer"):
                return path.resolve().parents[1] / named["folder"], named["evaluation_id"]
    raise UserError(
        f"this run of profile {run.cell.profile} generates features, which only a renderer turns "
        "into images.\nRun its command again with render=true, or name one: renderer=DIR."
    )


def require_replaceable(paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> None:
    """A command may replace its own earlier output, but nothing that a user has made or edited."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise UserError(
                f"{path} is there already, and is not as this command writes it.\n"
                "Name another place, or add overwrite=true."
            )
