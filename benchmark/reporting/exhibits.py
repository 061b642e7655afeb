"""What methods show of themselves: one figure for each name, with every run that has it."""

import logging
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from benchmark.reporting.drawing import DOTS_PER_INCH, styled
from benchmark.reporting.results import Run
from benchmark.reporting.table import Table
from benchmark.runs.result_file import sheet_beside

log = logging.getLogger(__name__)

TILE_INCHES = 0.42
TITLE_INCHES = 0.45


def exhibit_figures(table: Table) -> dict[str, Figure]:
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
        axes, matrix = (
            figure.add_subplot(down, abreast, number),
            np.array(run.exhibits[name]["rows"]),
        )
        axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", interpolation="none")
        title = textwrap.fill(f"{label}, seed {run.seed}", 48)
        axes.set_title(f"{title}\nmean diagonal {matrix.diagonal().mean():.2f}", size=9)
        axes.set(xlabel="Given label", ylabel="True class")
        if len(classes := (run.sample_grid or {}).get("classes", [])) == len(matrix) <= 12:
            names = [text[:12] for text in classes]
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
            with Image.open(path := sheet_beside(run.path, name, run.id_without())) as image:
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
        names = [textwrap.fill(x.replace("/", "/ "), 8, max_lines=2) for x in classes]
        axes.set_xticks(range(len(classes)), names, size=6)
        axes.tick_params(length=0)
    return figure
