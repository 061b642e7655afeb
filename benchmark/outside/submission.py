"""Checking a submitted result against our own cell. Nothing that its file names is imported."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmark.config.arguments import Arguments
from benchmark.config.cell import ELSEWHERE, Cell, settings_id
from benchmark.config.plan import plan_cell
from benchmark.config.settings import BUDGET, flatten
from benchmark.datasets.loading import build_data, corrupted
from benchmark.errors import UserError
from benchmark.evaluation.evaluate import samples_per_class, scored_images
from benchmark.reporting.columns import METRICS, OF_SAMPLES
from benchmark.reporting.results import Run, grouped
from benchmark.runs.records import DamagedResultError, read_result

MOST_COPIES_PERCENT = 10
SEEDS = {0, 1, 2}
KNOWN = {metric.name for metric in METRICS}
PERCENTAGES = (
    *("accuracy", "sample_accuracy", "consistency", "worst_consistency"),
    *("coverage", "cw_coverage", "precision", "recall"),
)


def verify(path: Path, arguments: Arguments) -> str:
    """Say what was confirmed, or raise a UserError. `arguments` say where the data is."""
    try:
        result = read_result(path)
        settings = result["settings"]
        ours = {part: str(settings[part]["name"]) for part in ("dataset", "annotation")}
        ours |= {"profile": str(settings["profile"]), "seed": settings["seed"], "method": "naive"}
        if variant := result["overrides"].get("dataset.variant"):
            ours["dataset.variant"] = variant
        if "${" in str(ours):  # Hydra would look such a value up.
            raise DamagedResultError(f"{path} has a setting that is not plain")
    except (DamagedResultError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"it is not a whole result file ({error})") from error
    cell, site = plan_cell(replace(arguments, values=arguments.values | ours))
    if differing := list(_departures(result, cell)):
        raise UserError(f"it departs from profile {cell.profile} in {', '.join(differing)}")
    data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
    if labels.sha256() != result["labels_sha256"]:
        raise UserError("it was trained on other labels than this cell's")
    # What other code was trained on is its author's word.
    is_scored = settings["method"].get("_target_") == ELSEWHERE
    metrics, confirmed = result["metrics"], ["protocol", *([] if is_scored else ["labels"])]
    for name, value in metrics.items():
        is_wild = name in PERCENTAGES and not 0 <= value <= 100
        if is_wild or (name in ("fid", "cw_fid") and value < 0) or name not in KNOWN:
            raise UserError(f"{name}={value} is no score that this benchmark gives")
    if OF_SAMPLES & metrics.keys():
        count = samples_per_class(cell, data)
        if result["protocol"].get("samples") != count * data.num_classes:
            raise UserError(f"it must be scored on {count:,} samples of each class")
        copies = result["protocol"].get("memorisation", {}).get("copies_percent", 0)
        if copies > MOST_COPIES_PERCENT:
            raise UserError(f"{copies:.0f}% of its samples copy a training image")
    if "accuracy" in metrics:
        true = torch.from_numpy(scored_images(cell, data).labels)
        _check_accuracy(metrics["accuracy"], str(result.get("predictions", "")).split(), true)
        confirmed.append("accuracy")
    return ", ".join(confirmed)


def gaps(runs: Sequence[Run]) -> Iterator[str]:
    """Say what a whole submission would have, and these runs lack."""
    for seeds in grouped(runs, lambda run: run.row_id).values():
        which = " ".join(seeds[0].name(part) for part in ("dataset", "annotation", "method"))
        if lacking := SEEDS - {run.seed for run in seeds}:
            yield f"{which} lacks the seeds {sorted(lacking)}"
        distances = [run.metrics["fid"] for run in seeds if "fid" in run.metrics]
        if len(set(distances)) < len(distances):
            yield f"{which} has the same samples at two seeds"


def _departures(result: dict[str, Any], cell: Cell) -> Iterator[str]:
    """A method may have a budget of its own, which its tables then state."""
    budget = result["display"]["method"].get("table_budget")
    budget = {key: budget[key] for key in BUDGET if isinstance(budget, dict) and key in budget}
    theirs, ours = (
        dict(flatten(x | {"method": None})) for x in (result["settings"] | budget, cell.settings())
    )
    for key in sorted(theirs.keys() | ours.keys()):
        if settings_id(theirs.get(key)) != settings_id(ours.get(key)):
            yield key


def _check_accuracy(stated: float, predictions: list[str], true: torch.Tensor) -> None:
    if len(predictions) != len(true):
        raise UserError(f"it has {len(predictions):,} predictions for {len(true):,} test images")
    right = sum(one == str(label) for one, label in zip(predictions, true.tolist(), strict=True))
    if abs((found := 100 * right / len(true)) - stated) > 1e-6:
        raise UserError(f"its accuracy is {stated:.2f}, and its predictions give {found:.2f}")
