"""Plots: Figure 1's panels, training curves, and the curves and matrices that methods give."""

import io
import logging
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike
from PIL import Image

from benchmark.reporting.results import Run
from benchmark.reporting.table import Table
from benchmark.runs.progress import log_path, read_log
from benchmark.support.lettering import drawn_names, with_codes

log = logging.getLogger(__name__)

DOTS_PER_INCH = 120
MAKER = "delta-bench"

SCHEDULES = {"uniform": ("Chen et al.", "C1", "s--"), "equal_mass": ("DELTA", "C0", "o-")}
LOGGED = {
    "loss_generative": "Generative loss",
    "loss_classification": "Classification loss",
    "posterior_entropy": "Posterior entropy, nats",
}

TILE_INCHES = 0.42
TITLE_INCHES = 0.45


def styled() -> AbstractContextManager[None]:
    """Labels are users' text, so a $ starts no formula. Publishers ask for fonts of type 42."""
    return rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})


def _legible(figure: Figure) -> Figure:
    for text in figure.findobj(Text):
        text.set_text(with_codes(text.get_text()))
    return figure


def png(figure: Figure) -> bytes:
    with styled():
        _legible(figure).savefig(buffer := io.BytesIO(), format="png", metadata={"Software": MAKER})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    with styled():
        about = {"Creator": MAKER, "Producer": None, "CreationDate": None}
        _legible(figure).savefig(buffer := io.BytesIO(), format="pdf", metadata=about)
    return buffer.getvalue()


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
    figure, classes = _figure(title, 3.4), drawn_names(runs[0].study["residual_classes"])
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
    with suppress(OSError):
        return read_log(log_path(run.path.parent)) if run.path else []
    return []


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


def method_figures(table: Table) -> dict[str, Figure]:
    """Of each row's first seed that is done."""
    shown: dict[str, list[tuple[str, Run]]] = {}
    for group in table.groups:
        for row in [row for row in group.rows if row.done]:
            label = row.label if len(table.groups) == 1 else f"{group.label}, {row.label}"
            for name in filter(str.isidentifier, row.done[0].exhibits):
                shown.setdefault(name, []).append((label, row.done[0]))
    figures = {}
    with styled():
        for name, runs in shown.items():
            exhibit = runs[0][1].exhibits[name]
            draw = _curves if "lines" in exhibit else _matrices if "rows" in exhibit else _sheets
            if figure := draw(name, runs):
                title = textwrap.fill(table.title, int(11 * figure.get_figwidth()))
                figure.suptitle(f"{exhibit['title']}\n{title}", size=10)
                figures[name] = figure
    return figures


def _curves(name: str, runs: Sequence[tuple[str, Run]]) -> Figure:
    """A line with no name is the run's own. A named one is drawn once, however many share it."""
    figure = Figure(figsize=(7, 4.5), dpi=DOTS_PER_INCH, layout="constrained")
    axes, drawn = figure.subplots(), []
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(runs)))
    for (label, run), colour in zip(runs, colours, strict=True):
        for line, values in run.exhibits[name]["lines"].items():
            if not line:
                axes.plot(range(1, len(values) + 1), values, color=colour, label=label)
            elif (line, values) not in drawn:
                drawn.append((line, values))
    for line, values in drawn:
        axes.plot(range(1, len(values) + 1), values, "k--", label=line)
    axes.set(xlabel=runs[0][1].exhibits[name]["x_label"], yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")  # the usual one writes formulas, which are off
    axes.yaxis.set_minor_formatter("")
    axes.legend()
    return figure


def _matrices(name: str, runs: Sequence[tuple[str, Run]]) -> Figure:
    abreast = min(2, len(runs))
    down = -(-len(runs) // abreast)
    size = (4.2 * abreast, 4.2 * down + 2 * TITLE_INCHES)
    figure = Figure(figsize=size, dpi=DOTS_PER_INCH, layout="constrained")
    for number, (label, run) in enumerate(runs, start=1):
        axes = figure.add_subplot(down, abreast, number)
        matrix = np.array(run.exhibits[name]["rows"])
        axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", interpolation="none")
        title = textwrap.fill(f"{label}, seed {run.seed}", 48)
        axes.set_title(f"{title}\nmean diagonal {matrix.diagonal().mean():.2f}", size=9)
        axes.set(xlabel="Given label", ylabel="True class")
        if len(classes := (run.sample_grid or {}).get("classes", [])) == len(matrix) <= 12:
            names = [text[:12] for text in drawn_names(classes)]
            axes.set_yticks(range(len(names)), names, size=7)
            axes.set_xticks(range(len(names)), names, size=7, rotation=60, ha="right")
            for (row, column), p in np.ndenumerate(matrix):
                colour = "w" if p > 0.5 else "k"
                axes.text(column, row, f"{p:.0%}", ha="center", va="center", size=6, color=colour)
    return figure


def _sheets(name: str, runs: Sequence[tuple[str, Run]]) -> Figure | None:
    found = []
    for label, run in runs:
        assert run.path is not None
        try:
            with Image.open(path := run.path.with_name(run.exhibits[name]["file"])) as image:
                found.append((label, run, np.asarray(image.convert("RGB"))))
        except FileNotFoundError:  # result files that were copied without their pictures
            continue
        except OSError as error:
            log.warning("cannot read %s (%s); left out", path, error)
    if not found:
        return None
    rows, height, width = len(found[0][1].exhibits[name]["row_labels"]), *found[0][2].shape[:2]
    abreast = 2 if rows > 1 and found[1:] else 1
    down = -(-len(found) // abreast)
    panel = (TILE_INCHES * rows * width / height + 0.8, TILE_INCHES * rows + TITLE_INCHES + 0.3)
    size = (abreast * panel[0], down * panel[1] + 2 * TITLE_INCHES)
    figure = Figure(figsize=size, dpi=DOTS_PER_INCH, layout="constrained")
    for number, (label, run, pixels) in enumerate(found, start=1):
        labels, classes = run.exhibits[name]["row_labels"], (run.sample_grid or {})["classes"]
        axes = figure.add_subplot(down, abreast, number)
        extent = (-0.5, len(classes) - 0.5, len(labels) - 0.5, -0.5)
        axes.imshow(pixels, extent=extent, interpolation="none")
        axes.set_title(f"{label}, seed {run.seed}", size=9)
        axes.set_yticks(range(len(labels)), labels, size=8)
        names = [textwrap.fill(x.replace("/", "/ "), 8, max_lines=2) for x in drawn_names(classes)]
        axes.set_xticks(range(len(classes)), names, size=6)
        axes.tick_params(length=0)
    return figure
