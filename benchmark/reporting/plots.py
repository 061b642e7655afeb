"""What all plots share, Figure 1's panels, training curves, and methods' curves and matrices."""

import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

from benchmark.reporting.results import Run
from benchmark.reporting.table import Table
from benchmark.runs.progress import log_path, read_log
from benchmark.support.files import write_atomically
from benchmark.support.lettering import drawn_names, with_codes

DOTS_PER_INCH = 120
TITLE_LINE_INCHES = 0.17
MAKER = "delta-bench"
METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": MAKER},
    "pdf": {"Creator": MAKER, "Producer": None, "CreationDate": None},
}
SCHEDULES = {"uniform": ("Chen et al.", "C1", "s--"), "equal_mass": ("DELTA", "C0", "o-")}
LOGGED = {
    "loss_generative": "Generative loss",
    "loss_classification": "Classification loss",
    "posterior_entropy": "Posterior entropy, nats",
}


def styled() -> AbstractContextManager[None]:
    """Labels are users' text, so a $ starts no formula. Publishers ask for fonts of type 42."""
    return rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})


def encoded(figure: Figure, kind: str = "png") -> bytes:
    with styled():
        for text in figure.findobj(Text):
            text.set_text(with_codes(text.get_text()))
        figure.savefig(buffer := io.BytesIO(), format=kind, metadata=METADATA[kind])
    return buffer.getvalue()


def replace_pictures(reports_dir: Path, pattern: str, files: Mapping[str, bytes]) -> list[Path]:
    """Write the files, and delete our earlier pictures whose names match the pattern.

    Those would pass for this report's. A user's own picture of such a name stays.
    """
    for earlier in reports_dir.glob("*.p[nd][gf]"):
        if re.fullmatch(pattern, earlier.stem) and MAKER.encode() in earlier.read_bytes():
            earlier.unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(reports_dir / name, content)
    return [reports_dir / name for name in files]


def panels(
    title: str, inches: tuple[float, float], count: int = 1, across: int = 1, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Make a titled figure with `count` panels of that size each, in rows of `across`."""
    across = min(across, count)
    down = math.ceil(count / across)
    lines = textwrap.wrap(title, int(12 * across * inches[0]))
    size = (across * inches[0], down * inches[1] + 0.5 + TITLE_LINE_INCHES * len(lines))
    figure = Figure(figsize=size, dpi=DOTS_PER_INCH, layout="constrained")
    figure.suptitle("\n".join(lines), size=10)
    each = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for spare in each[count:]:
        spare.remove()
    return figure, each[:count]


def set_ticks(axes: Axes, ticks: Sequence[float], log_scale: bool = True) -> None:
    """A log axis would write its own labels as formulas, which are turned off."""
    if log_scale:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.grid(alpha=0.3)


def by_level_count(runs: Sequence[Run], title: str) -> Figure:
    """Draw Figure 1(a), with a panel for each noise on the input."""
    study = runs[0].study
    sigmas = list(dict.fromkeys(curve["input_sigma"] for curve in study["curves"]))
    figure, each = panels(title, (7 / len(sigmas), 2.5), len(sigmas), len(sigmas), sharey=True)
    for index, curve in enumerate(study["curves"]):
        axes = each[sigmas.index(curve["input_sigma"])]
        seeds = [run.study["curves"][index]["accuracy"] for run in runs]
        _over_seeds(axes, study["level_counts"], seeds, *SCHEDULES[curve["schedule"]])
        axes.set(title=f"Input noise {curve['input_sigma']:g}", xlabel="Noise levels")
        set_ticks(axes, study["level_counts"])
    each[0].set_ylabel("Accuracy, %")
    each[0].legend(loc="lower right")
    return figure


def at_single_levels(runs: Sequence[Run], title: str) -> Figure:
    """Draw Figure 1(b)."""
    figure, (axes,) = panels(title, (7, 2.5))
    study, seeds = runs[0].study, [run.study["single_accuracy"] for run in runs]
    axes.axvspan(*study["interval"], color="0.92", label="Eq. 15's interval")
    _over_seeds(axes, study["single_sigmas"], seeds, None, "C0", "o-")
    set_ticks(axes, [0.002, 0.01, 0.1, 0.3, 1, 10, 80])
    axes.set(xlabel="The one noise level, sigma", ylabel="Accuracy, %")
    axes.legend(loc="upper right")
    return figure


def residuals(runs: Sequence[Run], title: str) -> Figure:
    """Draw Figure 1(c), with all seeds' images together."""
    figure, (axes,) = panels(title, (7, 2.7))
    classes = drawn_names(runs[0].study["residual_classes"])
    values = np.concatenate([run.study["residual_quantiles"] for run in runs], axis=1)
    # A density cannot be fitted to one value, as that of a class with a single image.
    spread = [row if np.ptp(row) else row + np.linspace(0, 1e-9, len(row)) for row in values]
    axes.violinplot(spread, showmedians=True, showextrema=False, widths=0.8)
    axes.axhline(0, color="k", linestyle="--", linewidth=1, label="Theorem 3's condition")
    every = math.ceil(len(classes) / 25)
    names = [textwrap.shorten(name, 16, placeholder="..") or name[:14] for name in classes]
    places = range(1, len(classes) + 1)
    axes.set_xticks(places[::every], names[::every], rotation=30, ha="right")
    axes.set_ylabel("Residual, mean squared error")
    axes.margins(y=0.15)
    axes.legend(loc="lower right")
    return figure


def training_curves(table: Table, title: str) -> Figure | None:
    """Draw each row's first seed that has its log. Return None if no row has one."""
    logs = {
        (row.annotation, row.label): log
        for row in table.rows
        if (log := next(filter(None, map(_log, row.done)), None))
    }
    if not logs:
        return None
    annotations, methods = (list(dict.fromkeys(key[i] for key in logs)) for i in (0, 1))
    across = len(annotations)
    figure, each = panels(title, (7 / across, 1.8), len(LOGGED) * across, across, sharex=True)
    for (annotation, method), log in logs.items():
        column, colour = each[annotations.index(annotation) :: across], f"C{methods.index(method)}"
        for axes, key in zip(column, LOGGED, strict=True):
            points = [(line["step"], line[key]) for line in log if key in line]
            axes.plot(*np.reshape(points, (-1, 2)).T, color=colour, label=method, linewidth=1.2)
        column[0].set_title(annotation)
        column[-1].set_xlabel("Step")
    for axes, name in zip(each[::across], LOGGED.values(), strict=True):
        axes.set_ylabel(name)
    each[0].legend()
    return figure


def _log(run: Run) -> list[dict[str, Any]]:
    with suppress(OSError):
        return read_log(log_path(run.path.parent)) if run.path else []
    return []


def _over_seeds(
    axes: Axes, x: ArrayLike, seeds: ArrayLike, label: str | None, colour: str, line: str
) -> None:
    values = np.asarray(seeds)
    mean = values.mean(axis=0)
    axes.plot(x, mean, line, color=colour, label=label, markersize=4)
    if len(values) > 1:
        std = values.std(axis=0, ddof=1)
        axes.fill_between(x, mean - std, mean + std, color=colour, alpha=0.2, linewidth=0)


def curves(name: str, runs: Mapping[str, Run], title: str) -> Figure:
    """A line with no name is the run's own. A named one is drawn once, however many share it."""
    figure, (axes,) = panels(title, (7, 3.8))
    colours, named = colormaps["viridis"](np.linspace(0, 0.9, len(runs))), []
    for (label, run), colour in zip(runs.items(), colours, strict=True):
        axes.set(xlabel=run.exhibits[name]["x_label"], yscale="log")
        for line, values in run.exhibits[name]["lines"].items():
            if line:
                named.append((line, tuple(values)))
            else:
                axes.plot(range(1, len(values) + 1), values, color=colour, label=label)
    for line, values in dict.fromkeys(named):
        axes.plot(range(1, len(values) + 1), values, "k--", label=line)
    axes.yaxis.set_major_formatter("{x:g}")  # The usual one writes formulas, which are off.
    axes.yaxis.set_minor_formatter("")
    axes.legend()
    return figure


def matrices(name: str, runs: Mapping[str, Run], title: str) -> Figure:
    figure, each = panels(title, (4.2, 4.3), len(runs), 2)
    for axes, (label, run) in zip(each, runs.items(), strict=True):
        matrix = np.array(run.exhibits[name]["rows"])
        axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", interpolation="none")
        heading = textwrap.fill(f"{label}, seed {run.seed}", 48)
        axes.set_title(f"{heading}\nmean diagonal {matrix.diagonal().mean():.2f}", size=9)
        axes.set(xlabel="Given label", ylabel="True class")
        if len(run.classes) == len(matrix) <= 12:
            names = [text[:12] for text in drawn_names(run.classes)]
            axes.set_yticks(range(len(names)), names, size=7)
            axes.set_xticks(range(len(names)), names, size=7, rotation=60, ha="right")
            for (row, column), p in np.ndenumerate(matrix):
                colour = "w" if p > 0.65 else "k"
                axes.text(column, row, f"{p:.0%}", ha="center", va="center", size=6, color=colour)
    return figure
