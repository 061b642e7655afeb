"""Scoring samples and predictions that other code has made, by the evaluation of any other cell."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageArray
from benchmark.datasets.importing.conversion import decode_images
from benchmark.datasets.importing.decisions import rows_with
from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.problems import Findings
from benchmark.errors import UserError
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Predictor, Shards
from benchmark.outside.task import Task, file_name, shuffled
from benchmark.reporting.results import result_files
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import OnProgress
from benchmark.runs.records import DamagedResultError, read_result, record_of
from benchmark.support.files import class_folders, write_atomically
from benchmark.support.tensor_files import tensors_sha256
from benchmark.training.runtime import environment, feature_cache, first_device
from delta_core import Inference, Method, WeakLabels
from delta_core.data.classes import Classes
from delta_core.data.datasets import Images
from delta_core.data.decoding import with_channels
from delta_core.labels import LABEL_KINDS, one_hot


class _Output(Method):
    """It stands in for the method, and holds what that has made: "samples" and "predictions"."""

    takes = LABEL_KINDS

    def __init__(self, labels: WeakLabels, made: dict[str, Tensor]) -> None:
        super().__init__(labels)
        self.made = made

    @property
    def can_sample(self) -> bool:
        return "samples" in self.made

    @property
    def can_predict(self) -> bool:
        return "predictions" in self.made


@dataclass(frozen=True)
class _Replay(Predictor):
    method: _Output

    def generate(self, wanted: Sequence[int], count: int, _: Inference) -> tuple[Tensor, Tensor]:
        samples = self.method.made["samples"][list(wanted), :count]
        return torch.tensor(wanted).repeat_interleave(samples.shape[1]), samples.flatten(0, 1)

    def each(self, stage: str, images: Images, _: Callable[[Tensor, slice], Tensor]) -> Tensor:
        return one_hot(self.method.made["predictions"], self.num_classes).float()


class _Scorer(Evaluator):
    method: _Output

    def predictor(self, on_progress: OnProgress, shards: Shards | None) -> Predictor:
        about = self.space.shape, self.data.num_classes, self.device
        return _Replay(self.method, *about, on_progress)


def score_output(
    cell: Cell,
    site: Site,
    samples: Path | None,
    predictions: Path | None,
    extras: dict[str, Any],
    overwrite: bool,
) -> Path:
    """Write the cell's result file, with the `extras` that the user has stated, and return it."""
    task, device = Task.of(cell, site), first_device(site.device)
    made = {"predictions": read_predictions(predictions, task)} if predictions else {}
    made |= {"samples": read_samples(samples, task, feature_cache(site, device))} if samples else {}
    folder, digest = RunFolder(site.results_dir, cell), tensors_sha256(made)
    if (
        not overwrite
        and (path := folder.result())
        and read_result(path)["weights_sha256"] != digest
    ):
        raise UserError(f"{path} has the scores of other files. Add overwrite=true to replace it.")
    for other in result_files(site.results_dir):
        with suppress(DamagedResultError):
            theirs = read_result(other)
            is_same = theirs["weights_sha256"] == digest and "samples" in made
            if is_same and theirs["labels_sha256"] != task.labels.sha256():
                raise UserError(
                    f"these files were scored already, for other labels: {other}.\n"
                    "Each cell has labels of its own, so train on those."
                )
    method = _Output(task.labels, made)
    scores = _Scorer(cell, task.data, method, site, device, space=task.space).score(lambda *_: None)
    for name, png in scores.other_pngs.items():
        write_atomically(folder.path / name, png)
    found = {"sample_grid": scores.sample_grid, "predictions": scores.predictions}
    result = {
        **record_of(cell),
        **{"metrics": scores.metrics, "protocol": scores.protocol},
        **{"weights_sha256": digest, "labels_sha256": task.labels.sha256()},
        **environment(device),
        **{key: value for key, value in (found | extras).items() if value},
    }
    if earlier := folder.result():  # Otherwise it would be kept, as another evaluation is.
        earlier.unlink()
    return folder.write_result(result, scores.samples_png)


def read_predictions(path: Path, task: Task) -> Tensor:
    """Return a class for each test image, in the dataset's own order."""
    order, findings = shuffled(len(task.test)), Findings(str(path))
    rows = {Path(file_name("test", number)).stem: int(row) for number, row in enumerate(order)}
    classes, found = Classes(task.data.class_names, True, setting="task.json"), dict[int, int]()
    for number, line in rows_with(path, ["file", "predicted"]):
        file = Path(line["file"].replace("\\", "/"))
        try:
            if (row := rows.get(file.stem)) is None or file.parent.name == "train":
                raise ValueError(f"{line['file']} is not one of the test images")
            if row in found:
                raise ValueError(f"{line['file']} has an earlier row too")
            found[row] = classes.index(line["predicted"])
        except ValueError as error:
            findings.problem(str(error), number)
    findings.stop_if_any()
    if lacking := [number for number, row in enumerate(order) if row not in found]:
        raise UserError(
            f"{path} lacks {len(lacking):,} of the {len(order):,} test images, such as "
            f"{file_name('test', lacking[0])}"
        )
    return torch.tensor([found[row] for row in range(len(order))])


def read_samples(folder: Path, task: Task, cache: FeatureCache) -> Tensor:
    """Return classes x count samples. More of them would lower FD, so only the first are taken."""
    if not folder.is_dir():
        raise UserError(f"samples={folder} is not a folder")
    each, count = [], task.samples_per_class
    for name in class_folders(task.data.class_names):
        if (array := folder / f"{name}.npy").is_file() and not task.space.is_pixels:
            each.append(_latents(array, count, task.space.shape))
        elif (folder / name).is_dir():
            each.append(_images(folder / name, count, task, cache))
        else:
            other = "" if task.space.is_pixels else f", or {name}.npy"
            raise UserError(f"{folder} lacks the samples of a class: a folder {name}{other}")
    return torch.stack(each)


def _latents(path: Path, count: int, shape: tuple[int, ...]) -> Tensor:
    try:
        rows = np.load(path, mmap_mode="r")[:count].astype(np.float32)
    except (ValueError, EOFError, IndexError, KeyError) as error:
        raise UserError(f"{path} is not an array of numbers that numpy.save wrote") from error
    if rows.shape != (count, shape[-1]) or not np.isfinite(rows).all():
        raise UserError(f"{path} must hold {count} x {shape[-1]} finite numbers, not {rows.shape}")
    return torch.from_numpy(np.array(rows)).view(count, *shape)


def _images(folder: Path, count: int, task: Task, cache: FeatureCache) -> Tensor:
    if len(names := Listing(folder).images[:count]) < count:
        raise UserError(f"{folder} has {len(names):,} images, and the protocol needs {count:,}")
    made = decode_images(folder, names, task.side)
    for row, why in made.faults.items():
        raise UserError(f"{folder / names[row]} {why}")
    if task.space.is_pixels:
        return torch.from_numpy(with_channels(made.images, task.data.image_shape[0]))
    features = cache(task.space.encoder, ImageArray(made.images))
    return task.space.projection(cache).encode(features)
