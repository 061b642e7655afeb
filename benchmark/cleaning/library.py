"""Cleaned labels in one call, by the method of `delta-bench relabel`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.cleaning.findings import Findings
from benchmark.cleaning.review import FILES, write_up
from benchmark.config.hub import model_folder, pin, short_name
from benchmark.config.settings import home_expanded
from benchmark.datasets.image_set import Split
from benchmark.datasets.importing.problems import printable
from benchmark.support.files import write_atomically
from benchmark.training.runtime import AUTOCAST, chosen_precision
from delta_core.data.images import ValueRange, prepare
from delta_core.labels.crossfit import ProbeSettings, cross_fit
from delta_core.labels.given import as_weak_labels
from delta_core.methods.encoders import encode
from delta_core.support.devices import autocasting
from delta_core.training.fitting import taken_apart


@dataclass(frozen=True)
class CleanedLabels:
    """`classes` and `posterior` have a row for each image, in the order of the input."""

    class_names: tuple[str, ...]
    classes: Tensor
    """This is the index of the likeliest class, given the image and its label."""
    posterior: Tensor
    """These are N x C probabilities, whose largest is the confidence in that class."""
    suspects: Tensor
    """These rows' labels lack that class. The likeliest mistakes come first."""
    warning: str | None
    """If this is set, the classifier was too weak to overrule any label."""
    _findings: Findings = field(repr=False)

    @property
    def names(self) -> list[str]:
        return [self.class_names[index] for index in self.classes.tolist()]

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write labels.csv and labels.html, and mistakes.png if images were given.

        An image is known by its path if it had one, and otherwise by its row, from 0. If one of
        these files is there with other content, it raises `FileExistsError` and writes nothing.
        """
        folder, files = Path(folder).expanduser(), write_up(self._findings, "your images").files
        for path in filter(Path.exists, (folder / name for name in FILES)):
            if path.read_bytes() != files.get(path.name):
                raise FileExistsError(f"{path} holds something else. Name another folder.")
        for name, content in files.items():
            write_atomically(folder / name, content)


def clean_labels(
    data: Any,
    labels: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    encoder: str = "facebook/dinov2-small",
    device: torch.device | str = "cpu",
    precision: str = "auto",
    trusted: bool = False,
    separator: str | None = None,
    missing_labels: Collection[str | int] = (),
    value_range: ValueRange | None = None,
    bit_depth: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> CleanedLabels:
    """Find each image's likeliest class, from its features and its weak label.

    `data` is an N x D array of features, or images, which `encoder` then turns into features. The
    images and `labels` are read as by `delta_core.fit`. `settings` are the probe's.
    `precision` is the encoder's: float32, bfloat16, or auto for the second where `device` has it.
    """
    if precision not in ("auto", *AUTOCAST):
        raise ValueError(f"precision must be auto, float32 or bfloat16, not {precision!r}")
    chosen, images = ProbeSettings(**settings), None
    each, labels, class_names = taken_apart(data, labels, class_names)
    if isinstance(data, Tensor | np.ndarray) and data.ndim == 2:
        inputs = torch.as_tensor(data).detach().float()
        if not inputs.isfinite().all():
            raise ValueError("the features hold values that are not finite")
    else:
        inputs = prepare(each, chosen.side, 3, value_range, bit_depth)
        images = Split(inputs.numpy(), np.full(len(inputs), -1))
    weak, names = as_weak_labels(labels, class_names, trusted, separator, missing_labels)
    if len(weak) != len(inputs):
        raise ValueError(f"got {len(inputs)} images and {len(weak)} labels")
    chosen.require_labels(weak)

    device, source = torch.device(device), "a classifier on these features"
    if images is not None:
        network = ImageEncoder(_model_files(encoder), chosen.side)
        with autocasting(device, AUTOCAST[chosen_precision(precision, device)]):
            inputs, source = encode(network, inputs, device).float(), network.name
    result = cross_fit(inputs.to(device), weak, chosen, seed).relabelled(weak, source)
    findings = Findings(weak.to("cpu"), result, names, _file_names(data, len(weak)), images)
    posterior, suspects = findings.posterior, torch.tensor(findings.suspects, dtype=torch.long)
    return CleanedLabels(names, posterior.argmax(1), posterior, suspects, result.warning, findings)


def _file_names(data: Any, count: int) -> list[str]:
    are_paths = isinstance(data, Collection) and all(isinstance(x, str | os.PathLike) for x in data)
    return [printable(str(x)) for x in (data if are_paths else range(count))]


def _model_files(model: str) -> ModelFiles:
    pinned, folder = pin(str(model), None), home_expanded(str(model))
    return ModelFiles(folder if folder.is_dir() else model_folder(pinned, None), short_name(pinned))
