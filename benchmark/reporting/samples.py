"""A table's samples as one picture, and the words that say what its tiles are.

A sample of features is no image. Its tile is the nearest photograph, or an image that a renderer
drew for it.
"""

import logging
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from benchmark.reporting.captions import budget, rendering
from benchmark.reporting.plots import DOTS_PER_INCH
from benchmark.reporting.results import Run
from benchmark.reporting.table import Row, Table
from benchmark.runs.folder import REAL_IMAGES, samples_beside
from benchmark.support.lettering import drawn_names, names_key

log = logging.getLogger(__name__)

TILE_INCHES = 0.5
# These lengths are in tiles. A tile is the room that one image takes.
LABEL_WIDTH, HEADER_HEIGHT, GAP, MARGIN, LEGEND_LINE = 2.8, 1.1, 0.25, 0.7, 0.28
LEAST_COLUMNS = 8  # The legend needs this much room.
MISMATCH_COLOUR = "#ff5a1f"
NEAREST = {"nearest": "held-out", "nearest_training": "training"}
FRAMED = "Framed: the judge sees another class than the one requested."


@dataclass(frozen=True)
class Strip:
    label: str
    pixels: NDArray[np.uint8]
    judged: list[list[int]]  # This is the class that the judge gives each tile, row by row.


@dataclass(frozen=True)
class Panel:
    title: str
    classes: list[str]
    strips: list[Strip]

    @property
    def height(self) -> float:
        return HEADER_HEIGHT + sum(len(strip.judged) + GAP for strip in self.strips)


def pictured(rows: Sequence[Row]) -> list[tuple[Row, Run]]:
    """Choose each row's first seed that has tiles."""

    def has_tiles(run: Run) -> bool:
        return bool(run.path and run.sample_grid and samples_beside(run.path).exists())

    return [(row, run) for row in rows if (run := next(filter(has_tiles, row.done), None))]


def samples_figure(table: Table, rows_each: int, abreast: int = 1) -> Figure | None:
    """Draw a panel for each annotation. Return None if no run has its samples beside it."""
    panels = [panel for rows in table.groups.values() if (panel := _panel(rows, rows_each))]
    # The picture has a legend of its own, since it may be shown without its caption.
    legend = " ".join(_what_tiles_are(_runs_in(table))) or "The first samples drawn."
    return _figure(table.title, panels, abreast, f"{legend} {FRAMED}")


def sheets(name: str, runs: Mapping[str, Run], title: str) -> Figure | None:
    """Draw an exhibit that is a sheet of images, with a column for each class."""
    panels = []
    for label, run in runs.items():
        exhibit, unframed = run.exhibits[name], [list(range(len(run.classes)))]
        if run.path and (pixels := _read(run.path.with_name(exhibit["file"]))) is not None:
            rows = np.array_split(pixels, len(exhibit["row_labels"]))
            strips = [Strip(*x, unframed) for x in zip(exhibit["row_labels"], rows, strict=True)]
            panels.append(Panel(f"{label}, seed {run.seed}", run.classes, strips))
    return _figure(title, panels, abreast=2)


def _figure(heading: str, panels: Sequence[Panel], abreast: int, legend: str = "") -> Figure | None:
    if not panels:
        return None
    lines = [panels[start : start + abreast] for start in range(0, len(panels), abreast)]
    panel_width = LABEL_WIDTH + max(len(panels[0].classes), LEAST_COLUMNS) + GAP
    width = len(lines[0]) * panel_width
    title = textwrap.wrap(heading, int(6 * width))
    top = MARGIN + 0.35 * (len(title) - 1)
    below = textwrap.wrap(legend, int(8 * width))
    if any(names_key(panel.classes) for panel in panels):
        below.append("The caption names the numbered classes.")
    height = top + LEGEND_LINE * (len(below) + 1)
    height += sum(max(panel.height for panel in line) for line in lines)

    figure = Figure(figsize=(width * TILE_INCHES, height * TILE_INCHES), dpi=DOTS_PER_INCH)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.text(width / 2, 0.2, "\n".join(title), ha="center", va="top", size=10)
    for line in lines:
        for column, panel in enumerate(line):
            _draw(axes, panel, column * panel_width + LABEL_WIDTH, top)
        top += max(panel.height for panel in line)
    axes.text(width / 2, top, "\n".join(below), ha="center", va="top", size=8)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _panel(rows: Sequence[Row], rows_each: int) -> Panel | None:
    panel = None
    for row, run in pictured(rows):
        if not run.path or (samples := _read(samples_beside(run.path))) is None:
            continue
        if panel is None:
            panel = Panel(row.annotation, run.classes, [])
            if (real := _read(run.path.with_name(REAL_IMAGES))) is not None:
                panel.strips.append(Strip("Real", real, [list(range(len(run.classes)))]))
        name = textwrap.fill(row.label, 22, max_lines=5, placeholder=" ...")
        joint = ", " if run.space else "\n"  # Its verdict takes two lines.
        label = f"{name}{joint}seed {run.seed}\n{_verdict(run)}"
        panel.strips.append(Strip(label, samples, run.sample_grid["judged"][:rows_each]))
    return panel


def _read(path: Path) -> NDArray[np.uint8] | None:
    """A missing picture is no fault: results are often copied or passed on without them."""
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))
    except OSError as error:
        if path.exists():
            log.warning("cannot read %s (%s); left out", path, error)
        return None


def _draw(axes: Axes, panel: Panel, left: float, top: float) -> None:
    columns = len(panel.classes)
    axes.text(left + columns / 2, top + 0.3, panel.title, ha="center", va="center", weight="bold")
    top += HEADER_HEIGHT
    for column, name in enumerate(drawn_names(panel.classes)):
        name = name.replace("/", "/ ")
        letters, size = (10, 6) if re.search(r"\w{9}", name) else (8, 7)
        wrapped = textwrap.fill(name, letters, max_lines=2, placeholder="..")
        axes.text(left + column + 0.5, top - 0.05, wrapped, ha="center", va="bottom", size=size)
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


def _shows(run: Run) -> str | None:
    return run.sample_grid.get("shows")


def _verdict(run: Run) -> str:
    share = run.metrics.get("consistency")
    said = "not judged" if share is None else f"{share:.0f}% consistent"
    return f"{said}\nnearest photographs" if _shows(run) in NEAREST else said


def _runs_in(table: Table) -> list[Run]:
    return [run for rows in table.groups.values() for _, run in pictured(rows)]


def samples_caption(opening: str, table: Table) -> str:
    """Samples of pixels need no explaining, but those of features do."""
    runs = _runs_in(table)
    if said := _what_tiles_are(runs):
        said.insert(0, f"The methods saw and sampled features of the pretrained {runs[0].encoder}.")
    if any(_shows(run) in NEAREST for run in runs):
        said.append("A photograph's frame and percentage judge the sample, not the photograph.")
    said += [note.text for note in rendering(runs)]
    return " ".join(dict.fromkeys([opening, *said, budget(table.runs).text]))


def _what_tiles_are(runs: Sequence[Run]) -> list[str]:
    if any(run.is_rendered for run in runs):
        return ["Tiles are generated images: a renderer drew each from features that were sampled."]
    return [
        f"Tiles are not generated: each is the {NEAREST[kind]} photograph nearest to a feature "
        "vector that the method sampled."
        for kind in dict.fromkeys(map(_shows, runs))
        if kind in NEAREST
    ]
