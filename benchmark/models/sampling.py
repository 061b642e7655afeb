"""Drawing images from a finished run, into a folder for each class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmark.config.settings import SAMPLING, check_sampling
from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, captioned_png, image_png, is_ours
from benchmark.evaluation.inference import Predictor, inference_of, require_sampler
from benchmark.models.saved_model import imager_of, require_replaceable, why_no_samples
from benchmark.support.files import class_folders, write_atomically
from benchmark.training.stored_run import StoredRun
from delta_core import Inference
from delta_core.data.classes import Classes


@torch.no_grad()
def write_samples(
    run: StoredRun, predictor: Predictor, site: Site, out_dir: Path, settings: Mapping[str, Any]
) -> Path | None:
    """Draw as the `settings` of `delta-bench sample` say, and return the path of a grid of them.

    An `imagefolder` has the classes' own names, and no grid, which would pass for an image.
    """
    names, method = run.class_names, run.cell.method.name
    classes, count, seed, layout = (settings[x] for x in ("classes", "count", "seed", "layout"))
    if not run.method.can_sample:
        raise UserError(f"{method} {why_no_samples(run)}. Name a diffusion method's run.")
    imager = imager_of(run, site, predictor.device, settings["renderer"])
    wanted = (
        list(dict.fromkeys(_index(names, x) for x in classes)) if classes else range(len(names))
    )
    typed = {key: settings[key] for key in SAMPLING if settings[key] is not None}
    how, folders, tag = _inference(run, typed), _class_folders(names, layout), _tag(seed, typed)
    paths = [out_dir / folders[c] / f"{tag}-{n:04d}.png" for c in wanted for n in range(count)]
    grid = out_dir / f"grid-{tag}.png"
    if not settings["overwrite"] and out_dir != run.result.with_name("generated"):
        require_replaceable([*paths, grid], is_ours)
    _, samples = predictor.generate(wanted, count, replace(how, seed=seed))
    images = imager(samples, wanted, seed, predictor)
    for path, image in zip(paths, images, strict=True):
        write_atomically(path, image_png(image))
    if layout == "imagefolder":
        return None
    shown = images.unflatten(0, (len(wanted), count))[:MAX_COLUMNS, :ROWS]
    captions = [[names[index]] for index in wanted[:MAX_COLUMNS] for _ in shown[0]]
    title = f"Samples of {method}, seed {seed}"
    write_atomically(grid, captioned_png(shown.flatten(0, 1), captions, len(shown[0]), title))
    return grid


def _inference(run: StoredRun, typed: Mapping[str, Any]) -> Inference:
    """Start from the paper's sampler, so that a guided evaluation of the run changes nothing."""
    values = {key: getattr(Inference, key) for key in SAMPLING}
    values |= {"sampler_steps": run.heun_steps, **typed}
    check_sampling(values)
    cell = replace(run.cell, evaluation=replace(run.cell.evaluation, **values))
    require_sampler(cell, run.method)
    return inference_of(cell)


def _tag(seed: int, typed: Mapping[str, Any]) -> str:
    """Name files by their settings, as in seed0-ipndm-steps12."""
    words = [f"{key.rpartition('_')[2]}{x}".removeprefix("sampler") for key, x in typed.items()]
    return "-".join([f"seed{seed}", *("_".join(re.findall(r"[a-z0-9.]+", x)) for x in words)])


def _index(class_names: tuple[str, ...], name: str) -> int:
    try:
        (index,) = Classes(class_names, listed=True, several=False).indices(name)
    except ValueError as error:
        known = ", ".join(class_names)
        raise UserError(f"unknown class {name!r}.\nChoose from: {known}") from error
    return index


def _class_folders(names: Sequence[str], layout: str) -> list[str]:
    if layout == "numbered":
        return [re.sub(r"[^\w-]", "_", f"{index}-{name[:40]}") for index, name in enumerate(names)]
    return class_folders(names)
