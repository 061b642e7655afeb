"""The only code that knows how earlier releases stored a run. It never changes a stored file.

Their checkpoints, weights files and lists of trials are still in today's format. What has changed
is how a cell's settings are written, and with them its ids, which name its folder and some files.
So a result is rewritten as it is read, and a folder is also looked for under its former names.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmark.config.cell import Cell, settings_id, stages_in, training_id
from benchmark.config.declarations import built_in_method
from benchmark.config.search import Search

SETTINGS_FORMAT = 2  # A file that does not give this number has format 1.

_MOVED = {
    f"benchmark.{old}": f"benchmark.{new}"
    for old, new in [
        ("datasets.given.as_given", "datasets.loading.as_given"),
        ("datasets.given.as_written", "datasets.loading.as_written"),
        ("datasets.human_labels.load_cifar_n", "datasets.cifar.load_cifar_n"),
        ("datasets.human_labels.load_plcifar10", "datasets.cifar.load_plcifar10"),
        ("metrics.dinov2.load_dinov2", "evaluation.extractors.load_dinov2"),
        ("metrics.extractor.no_extractor", "evaluation.extractors.no_extractor"),
        ("metrics.inception.load_inception", "evaluation.inception.load_inception"),
        ("metrics.judge.load_judge", "evaluation.extractors.load_judge"),
    ]
}
_FORMER = {new: old for old, new in _MOVED.items()}

# In format 1, a null or a missing key stood for these values.
_IMPLIED_EVALUATION = {
    **{"judge": "convolutional", "judge_side": 224, "likelihood": False},
    **{"schedule": "equal_mass", "input_sigma": 0.0, "standard_errors": 1.5},
    **{"sampler": "heun", "guidance": 1.0},
}
_IMPLIED_INCEPTION = {
    "nvidia_sha256_prefix": "f58cb9b6ec323ed63459aa4fb441fe750cfe39fafad6da5cb504a16f19e958f4"
}
_IMPLIED_DELTA = {"weighted_logits": False, "transition_floor": 0.0}
_DELTA_AND_ITS_KIN = ("delta_core.Delta", "delta_core.Vanilla", "delta_core.DeltaFast")
_CALLED_OURS = re.compile(
    r"^(DELTA-fast|Probe|Guided(?:-naive)?|Two-stage) \((?:ours|our control)\)"
)
# The probe's version 2 differs only for groups, votes and many classes, which these do not have.
_PROBE = "baselines.pretrained.probe.Probe"
_SAME_FOR_THE_PROBE = ("cifar10", "cifar10n", "fashion_mnist", "fashion_mini", "imagenette")
# The encoder's version 1 guessed how to read a model, and guessed right for these.
_SAME_FEATURES = re.compile("Dinov2|ResNet|ViTForImageClassification")


def has_other_features(task: Mapping[str, Any], architecture: str) -> bool:
    """Say whether a stored run has learnt from features that its encoder no longer gives."""
    return "encoder_version" not in task and not _SAME_FEATURES.match(architecture)


def migrate(record: dict[str, Any]) -> dict[str, Any]:
    """Bring a result up to date, in place. Its ids become those that its settings have today."""
    # In a user's paper, "ours" must mean theirs.
    shown = record["display"]["method"]
    shown["label"] = _CALLED_OURS.sub(r"\1", str(shown["label"]))
    if record.get("settings_format") == SETTINGS_FORMAT:
        return record
    settings, method = record["settings"], record["display"]["method"]
    for name, exhibit in record.get("exhibits", {}).items():
        if "row_labels" in exhibit:
            exhibit["file"] = f"{name}.{record['evaluation_id']}.png"
    if "told" in method:
        method["side_information"] = method.pop("told")
    written = {"samples.png": record.get("sample_grid"), "labels.csv": record.get("label_review")}
    record.setdefault("files", [name for name, content in written.items() if content])
    record.setdefault("world_size", 1)

    settings.setdefault("space", None)
    before = training_id(settings, ())
    _rename_targets(settings, _MOVED)
    for part, key, value in _implied(settings):
        if part.get(key) is None:
            part[key] = value
    for probe in _unchanged_probes(settings):
        probe["version"] = 2
    if training_id(settings, ()) != before:
        after_training = built_in_method(settings["method"]["_target_"])[1].after_training
        record["training_id"] = training_id(settings, after_training)
    return record | {"settings_format": SETTINGS_FORMAT, "evaluation_id": settings_id(settings)}


def folder_of(cell: Cell, results_dir: Path) -> Path:
    """Return the cell's folder. It has a former name if an earlier release started the run."""
    if (folder := results_dir / cell.folder_name).exists() or cell.stored_as:
        return folder
    start, skipped = folder.name.removesuffix(cell.training_id), cell.method.declares.after_training
    former = (results_dir / (start + training_id(x, skipped)) for x in _former_settings(cell))
    return next(filter(Path.exists, former), folder)


def earlier_versions(cell: Cell) -> list[Cell]:
    """Return the cell with the earlier releases' versions of its method, where those differ."""
    if cell.method.target not in _DELTA_AND_ITS_KIN or cell.method.version != 3:
        return []
    return [replace(cell, method=replace(cell.method, version=version)) for version in (2, 1)]


def search_file(search: Search) -> Path:
    """Return the file that has a search's trials. Earlier releases kept it among `studies`."""
    studies = search.first.site.results_dir / "studies"
    former = [studies / search.file_name(settings_id(x)) for x in _former_settings(search.cell)]
    return next(filter(Path.exists, [search.file, *former]), search.file)


def _former_settings(cell: Cell) -> Iterator[dict[str, Any]]:
    """Yield the settings in format 1, where a method's implied value might be written or not."""
    settings = copy.deepcopy(cell.settings())
    for part, key, value in _implied(settings):
        if part is not settings["method"] and part.get(key) == value:
            del part[key]
    for probe in _unchanged_probes(settings):
        probe["version"] -= probe["version"] == 2
    _rename_targets(settings, _FORMER)
    method = settings["method"]
    keys = [key for key, value in _IMPLIED_DELTA.items() if method.get(key) == value]
    for values in product(*[(None, method[key]) for key in keys]):
        yield settings | {"method": method | dict(zip(keys, values, strict=True))}


def _implied(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Yield each part of the settings that could leave out a key, with the key and its value."""
    evaluation, method = settings["evaluation"], settings["method"]
    parts: list[tuple[Any, dict[str, Any]]] = [(evaluation, _IMPLIED_EVALUATION)]
    if evaluation["extractor"]["_target_"] == "benchmark.evaluation.inception.load_inception":
        parts.append((evaluation["extractor"], _IMPLIED_INCEPTION))
    if "transition_momentum" in method:  # It is DELTA, Vanilla or DELTA-fast, or extends one.
        parts.append((method, _IMPLIED_DELTA))
    return ((part, key, value) for part, implied in parts for key, value in implied.items())


def _unchanged_probes(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """List the probe, as the method or as a stage, if its versions 1 and 2 agree on this data."""
    dataset, method = settings["dataset"], settings["method"]
    if dataset["name"] not in _SAME_FOR_THE_PROBE or dataset.get("variant") == "annotators":
        return []
    return [x for x in (method, *stages_in(method).values()) if x.get("_target_") == _PROBE]


def _rename_targets(settings: dict[str, Any], names: dict[str, str]) -> None:
    for part in (settings["dataset"], settings["annotation"], settings["evaluation"]["extractor"]):
        part["_target_"] = names.get(part["_target_"], part["_target_"])
