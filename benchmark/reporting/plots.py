"""Figure 1's three panels, and training curves."""

import json
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from benchmark.reporting.drawing import DOTS_PER_INCH
from benchmark.reporting.results import Run
from benchmark.reporting.table import Table

SCHEDULES = {"uniform": ("Chen et al.", "C1", "s--"), "equal_mass": ("DELTA", "C0", "o-")}
LOGGED = {
    "loss_generative": "Generative loss",
    "loss_classification": "Classification loss",
    "posterior_entropy": "Posterior entropy, nats",
}


def by_level_count(runs: Sequence[Run], title: str) -> Figure:
    """Figure 1(a), with a panel for each noise on the input."""
    figure, study = _figure(title, 3.2), runs[0].study
    sigmas = list(dict.fromkeys(curve["input_sigma"] for curve in study["curves"]))
    panels = figure.subplots(1, len(sigmas), sharey=True, squeeze=False)[0]
    for index, curve in enumerate(study["curves"]):
        axes = panels[sigmas.index(curve["input_sigma"])]
        seeds = [run.study["curves"][index]["accuracy"] for run in runs]
        _over_seeds(axes, study["level_counts"], seeds, *SCHEDULES[curve["schedule"]])
        axes.set(title=f"Input noise {curve['input_sigma']:g}", xlabel="Noise levels")
        _log_ticks(axes, study["level_counts"])
    panels[0].set_ylabel("Accuracy, %")
    panels[0].legend(loc="lower right")
    return figure


def at_single_levels(runs: Sequence[Run], title: str) -> Figure:
    """Figure 1(b)."""
    figure, study = _figure(title, 3.2), runs[0].study
    axes, seeds = figure.subplots(), [run.study["single_accuracy"] for run in runs]
    axes.axvspan(*study["interval"], color="0.92", label="Eq. 15's interval")
    _over_seeds(axes, study["single_sigmas"], seeds, None, "C0", "o-")
    _log_ticks(axes, [0.002, 0.01, 0.1, 0.3, 1, 10, 80])
    axes.set(xlabel="The one noise level, sigma", ylabel="Accuracy, %")
    axes.legend(loc="upper right")
    return figure


def residuals(runs: Sequence[Run], title: str) -> Figure:
    """Figure 1(c), with all seeds' images together."""
    figure, classes = _figure(title, 3.4), runs[0].study["residual_classes"]
    values = np.concatenate([run.study["residual_quantiles"] for run in runs], axis=1)
    axes = figure.subplots()
    # A density cannot be fitted to one value, as that of a class with a single image.
    spread = [row if np.ptp(row) else row + np.linspace(0, 1e-9, len(row)) for row in values]
    axes.violinplot(spread, showmedians=True, showextrema=False, widths=0.8)
    axes.axhline(0, color="k", linestyle="--", linewidth=1, label="Theorem 3's condition")
    every = -(-len(classes) // 25)
    names = [textwrap.shorten(name, 16, placeholder="..") or name[:14] for name in classes]
    places = range(1, len(classes) + 1)
    axes.set_xticks(places[::every], names[::every], rotation=30, ha="right")
    axes.set_ylabel("Residual, mean squared error")
    axes.margins(y=0.15)
    axes.legend(loc="lower right")
    return figure


def training_curves(table: Table, title: str) -> Figure | None:
    """Of each row's first seed that has its log. None if no row has one."""
    logs = {
        (group.label, row.label): log
        for group in table.groups
        for row in group.rows
        if (log := next(filter(None, map(_log, row.done)), None))
    }
    if not logs:
        return None
    annotations, methods = (list(dict.fromkeys(key[i] for key in logs)) for i in (0, 1))
    figure = _figure(title, 6.0)
    panels = figure.subplots(len(LOGGED), len(annotations), sharex=True, squeeze=False)
    for (annotation, method), log in logs.items():
        column, colour = panels[:, annotations.index(annotation)], f"C{methods.index(method)}"
        for axes, key in zip(column, LOGGED, strict=True):
            points = [(line["step"], line[key]) for line in log if key in line]
            axes.plot(*np.reshape(points, (-1, 2)).T, color=colour, label=method, linewidth=1.2)
        column[0].set_title(annotation)
        column[-1].set_xlabel("Step")
    for axes, name in zip(panels[:, 0], LOGGED.values(), strict=True):
        axes.set_ylabel(name)
    panels[0, 0].legend()
    return figure


def _log(run: Run) -> list[dict[str, Any]]:
    lines = []
    with suppress(OSError):
        for text in run.path.with_name("log.jsonl").read_bytes().splitlines() if run.path else []:
            with suppress(ValueError):  # the line that a crash cut short
                lines.append(json.loads(text))
    return [line for line in lines if isinstance(line, dict) and "step" in line]


def _figure(title: str, height_inches: float) -> Figure:
    figure = Figure(figsize=(7, height_inches), dpi=DOTS_PER_INCH, layout="constrained")
    figure.suptitle(textwrap.fill(title, 85), size=10)
    return figure


def _over_seeds(
    axes: Axes, x: ArrayLike, seeds: ArrayLike, label: str | None, colour: str, line: str
) -> None:
    values = np.asarray(seeds)
    mean = values.mean(axis=0)
    axes.plot(x, mean, line, color=colour, label=label, markersize=4)
    if len(values) > 1:
        std = values.std(axis=0, ddof=1)
        axes.fill_between(x, mean - std, mean + std, color=colour, alpha=0.2, linewidth=0)


def _log_ticks(axes: Axes, ticks: Sequence[float]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
