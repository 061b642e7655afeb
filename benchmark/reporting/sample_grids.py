"""Samples of each method, one above the other, under real images of the same classes."""

import logging
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from benchmark.reporting.plots import DOTS_PER_INCH, png, styled
from benchmark.reporting.table import Group, Row, Table
from benchmark.runs.folder import REAL_IMAGES, samples_beside

log = logging.getLogger(__name__)

# Lengths are in tiles, the room that one image takes.
TILE_INCHES = 0.5
LABEL_WIDTH, HEADER_HEIGHT, GAP, MARGIN = 2.8, 1.1, 0.25, 0.7
LEAST_COLUMNS = 8  # for the legend to fit
MISMATCH_COLOUR = "#ff5a1f"


@dataclass(frozen=True)
class Strip:
    label: str
    pixels: NDArray[np.uint8]
    judged: list[list[int]]  # the class that the judge gives each tile, row by row


@dataclass(frozen=True)
class Panel:
    title: str
    classes: list[str]
    strips: list[Strip]

    @property
    def height(self) -> float:
        return HEADER_HEIGHT + sum(len(strip.judged) + GAP for strip in self.strips)


def samples_png(table: Table) -> bytes | None:
    """A panel for each annotation, two abreast. None if no run has its samples beside it."""
    most_methods = max(len(group.rows) for group in table.groups)
    figure = samples_figure(table, 5 if len(table.groups) <= 2 and most_methods <= 3 else 3)
    return None if figure is None else png(figure)


def sizes_together(tables: Sequence[Table]) -> Sequence[Table]:
    """For a picture alone: a grid's tables that differ only in resolution, as a panel each."""
    firsts = [table.rows[0].runs[0] for table in tables]
    alike = len({run.id_without("seed", "method", "resolution") for run in firsts}) == 1
    if len(tables) < 2 or not alike or any(table.groups[1:] for table in tables):
        return tables
    sides = [run.settings["resolution"] for run in firsts]
    groups = [
        replace(table.groups[0], label=f"{table.groups[0].label}, {side}x{side}")
        for table, side in zip(tables, sides, strict=True)
    ]
    return [replace(tables[0], groups=groups)]


def samples_figure(table: Table, rows_each: int, abreast: int = 2) -> Figure | None:
    panels = [panel for group in table.groups if (panel := _panel(group, rows_each))]
    if not panels:
        return None
    abreast = min(abreast, len(panels))
    lines = [panels[start : start + abreast] for start in range(0, len(panels), abreast)]
    panel_width = LABEL_WIDTH + max(len(panels[0].classes), LEAST_COLUMNS) + GAP
    title = textwrap.wrap(table.title, int(6 * abreast * panel_width))
    top = MARGIN + 0.35 * (len(title) - 1)
    width = abreast * panel_width
    height = top + MARGIN + sum(max(panel.height for panel in line) for line in lines)

    with styled():
        figure = Figure(figsize=(width * TILE_INCHES, height * TILE_INCHES), dpi=DOTS_PER_INCH)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.text(width / 2, 0.2, "\n".join(title), ha="center", va="top", size=10)
        for line in lines:
            for column, panel in enumerate(line):
                _draw(axes, panel, column * panel_width + LABEL_WIDTH, top)
            top += max(panel.height for panel in line)
        legend = (
            "The first samples drawn. Framed: the judge sees another class than the one requested."
        )
        axes.text(width / 2, top + 0.25, legend, ha="center", va="center", size=8)
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
    return figure


def _panel(group: Group, rows_each: int) -> Panel | None:
    strips: list[Strip] = []
    classes: list[str] = []
    for row in group.rows:
        run = next((x for x in row.done if x.path and samples_beside(x.path).exists()), None)
        if run is None or run.path is None or run.sample_grid is None:
            continue
        try:
            samples = _read(samples_beside(run.path))
            real = _read(run.path.with_name(REAL_IMAGES))
        except FileNotFoundError:  # result files that were copied without their pictures
            continue
        except OSError as error:
            log.warning("cannot read the pictures in %s (%s); left out", run.path.parent, error)
            continue
        if not strips:
            classes = run.sample_grid["classes"]
            strips.append(Strip("Real", real, [list(range(len(classes)))]))
        label = _strip_label(row, run.seed, run.metrics)
        strips.append(Strip(label, samples, run.sample_grid["judged"][:rows_each]))
    return Panel(group.label, classes, strips) if strips else None


def _read(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def _strip_label(row: Row, seed: int, metrics: dict[str, float]) -> str:
    name = textwrap.fill(row.label, 22, max_lines=5, placeholder=" ...")
    judged = (
        f"{metrics['consistency']:.0f}% consistent" if "consistency" in metrics else "not judged"
    )
    return f"{name}\nseed {seed}\n{judged}"


def _draw(axes: Axes, panel: Panel, left: float, top: float) -> None:
    columns = len(panel.classes)
    axes.text(left + columns / 2, top + 0.3, panel.title, ha="center", va="center", weight="bold")
    top += HEADER_HEIGHT
    for column, name in enumerate(panel.classes):
        wrapped = textwrap.fill(name.replace("/", "/ "), 8, max_lines=2, placeholder="..")
        axes.text(left + column + 0.5, top - 0.05, wrapped, ha="center", va="bottom", size=7)
    for strip in panel.strips:
        rows, tile_pixels = len(strip.judged), strip.pixels.shape[1] // columns
        extent = (left, left + columns, top + rows, top)
        axes.imshow(
            strip.pixels[: rows * tile_pixels], extent=extent, aspect="auto", interpolation="none"
        )
        axes.text(left - 0.15, top + rows / 2, strip.label, ha="right", va="center", size=8)
        for y, x in np.argwhere(np.array(strip.judged) != np.arange(columns)):
            corner = (left + x + 0.04, top + y + 0.04)
            axes.add_patch(Rectangle(corner, 0.92, 0.92, fill=False, color=MISMATCH_COLOUR, lw=1.6))
        top += rows + GAP
