"""The report's figures, each drawn from the runs of one grid, and the grids of samples in them."""

import logging
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from benchmark.reporting import plots
from benchmark.reporting.captions import picture_keys
from benchmark.reporting.results import Run
from benchmark.reporting.table import Group, Table, build_tables
from benchmark.reporting.tiles import about_tiles, legend, pictured, tile_label
from benchmark.runs.folder import REAL_IMAGES, samples_beside
from benchmark.support.files import write_atomically
from benchmark.support.lettering import drawn_names, names_key
from benchmark.support.terminal import counted

log = logging.getLogger(__name__)


# Lengths are in tiles, the room that one image takes.
TILE_INCHES = 0.5
LABEL_WIDTH, HEADER_HEIGHT, GAP, MARGIN = 2.8, 1.1, 0.25, 0.7
LEGEND_LINE = 0.28
LEAST_COLUMNS = 8  # for the legend to fit
MISMATCH_COLOUR = "#ff5a1f"
NAIVE_FIGURES = {"cifar10": 3, "imagenette": 4}  # any other dataset's is Figure 2
PRIOR_CAPTIONS = {
    "variances": "The variance of each reverse step, which grows with tau.",
    "trajectory": "One sample of each class, from the prior (top) to the image.",
    "embeddings": "The image that each class's diffusion ends near.",
}
Drawn = Iterator[tuple[str, str, Figure | None]]  # name, caption, figure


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
    return None if figure is None else plots.png(figure)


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
    below = textwrap.wrap(" ".join(legend(table)), int(8 * width))
    if any(names_key(panel.classes) for panel in panels):
        below.append("The caption names the numbered classes.")
    height = top + LEGEND_LINE * (len(below) + 1)
    height += sum(max(panel.height for panel in line) for line in lines)

    with plots.styled():
        figure = Figure(
            figsize=(width * TILE_INCHES, height * TILE_INCHES), dpi=plots.DOTS_PER_INCH
        )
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


def _panel(group: Group, rows_each: int) -> Panel | None:
    strips: list[Strip] = []
    classes: list[str] = []
    for row, run in pictured(group):
        assert run.path is not None
        assert run.sample_grid is not None
        try:
            samples = _read(samples_beside(run.path))
            beside = run.path.with_name(REAL_IMAGES)  # not everyone may pass photographs on
            real = _read(beside) if beside.exists() else None
        except FileNotFoundError:  # result files that were copied without their pictures
            continue
        except OSError as error:
            log.warning("cannot read the pictures in %s (%s); left out", run.path.parent, error)
            continue
        if not strips:
            classes = run.sample_grid["classes"]
            strips += [] if real is None else [Strip("Real", real, [list(range(len(classes)))])]
        name = textwrap.fill(row.label, 22, max_lines=5, placeholder=" ...")
        joint = ", " if run.space else "\n"  # a single row of drawn images has room for three lines
        label = f"{name}{joint}seed {run.seed}\n{tile_label(run)}"
        strips.append(Strip(label, samples, run.sample_grid["judged"][:rows_each]))
    return Panel(group.label, classes, strips) if strips else None


def _read(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def _draw(axes: Axes, panel: Panel, left: float, top: float) -> None:
    columns = len(panel.classes)
    axes.text(left + columns / 2, top + 0.3, panel.title, ha="center", va="center", weight="bold")
    top += HEADER_HEIGHT
    for column, name in enumerate(drawn_names(panel.classes)):
        name = name.replace("/", "/ ")
        letters, size = (10, 6) if re.search(r"\w{9}", name) else (8, 7)  # as in "automobile"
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


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    caption: str
    figure: Figure

    @cached_property
    def png(self) -> bytes:
        return plots.png(self.figure)

    @cached_property
    def pdf(self) -> bytes:
        return plots.pdf(self.figure)


def samples_caption(opening: str, table: Table) -> str:
    return " ".join([opening, *about_tiles(table), table.sentences[0]])


def _figure_1(table: Table) -> Drawn:
    for group in table.groups:
        for row in [row for row in group.rows if row.done]:
            runs, about = row.done, f"{row.label} on {group.label}, {table.subject}"
            images = f"{runs[0].protocol['accuracy_images']:,} {runs[0].protocol['split']} images"
            basis = f"{table.sentences[0]} {images}, {counted(len(runs), 'seed')}."
            band = " Bands are the sample standard deviation." if runs[1:] else ""
            said = "Accuracy against the number of noise levels, with noise on the input."
            figure = plots.by_level_count(runs, f"Figure 1(a): {about}")
            yield "figure1a", f"{said} {basis}{band}", figure
            figure = plots.at_single_levels(runs, f"Figure 1(b): {about}")
            yield "figure1b", f"Accuracy from a single noise level. {basis}{band}", figure
            said = (
                "Each image's error under its true class: its mean inside Eq. 15's interval, less "
                "its mean at the two ends. Theorem 3 has this at zero. Bars are medians."
            )
            yield "figure1c", f"{said} {basis}", plots.residuals(runs, f"Figure 1(c): {about}")


def _figures_2_to_4(table: Table) -> Drawn:
    number = NAIVE_FIGURES.get(table.rows[0].name("dataset"), 2)
    said = samples_caption("Samples of models that take their weak labels at face value.", table)
    yield f"figure{number}", said, samples_figure(replace(table, name=f"Figure {number}"), 3, 1)


def _figure_5(table: Table) -> Drawn:
    said = samples_caption("Vanilla above DELTA, from the same starting noise.", table)
    yield "figure5", said, samples_figure(replace(table, name="Figure 5"), 2, 1)
    said = "Training curves of the first seed. The two methods' generative losses are not one loss."
    yield "curves", said, plots.training_curves(table, f"Training: {table.subject}")


def _conditional_prior(table: Table) -> Drawn:
    said = samples_caption("Samples for each tau, from the same starting noise.", table)
    yield "cond_prior_samples", said, samples_figure(table, 3, 1)
    for name, figure in plots.method_figures(table).items():
        yield f"cond_prior_{name}", PRIOR_CAPTIONS.get(name, ""), figure


@dataclass(frozen=True)
class FigureSet:
    grid: str
    title: str
    files: str  # a pattern for the names of all that it may draw
    shows: Callable[[Run], bool]  # out of the runs of all the figures
    draw: Callable[[Table], Drawn]

    def pictures(self, runs: Sequence[Run]) -> list[Picture]:
        """Where it was run in several ways, the later ones' names end in _2, _3 and so on."""
        pictures, seen = [], []
        with plots.styled():
            for table in build_tables([run for run in runs if run.state == "done"], self.title):
                for name, caption, figure in self.draw(table):
                    if figure:
                        seen.append(name)
                        number = f"_{seen.count(name)}" if seen.count(name) > 1 else ""
                        keys = picture_keys([run for row in table.rows for run in row.done])
                        pictures.append(Picture(name + number, " ".join([caption, *keys]), figure))
        return pictures

    def write(self, runs: Sequence[Run], reports_dir: Path) -> list[Picture]:
        pictures = self.pictures(runs)
        for earlier in reports_dir.glob("*.p[nd][gf]"):  # or they would pass for this report's
            named = re.fullmatch(rf"({self.files})(_\d+)?", earlier.stem)
            if named and plots.MAKER.encode() in earlier.read_bytes():  # a user's own stays
                earlier.unlink(missing_ok=True)
        for picture in pictures:
            write_atomically(reports_dir / f"{picture.name}.png", picture.png)
            write_atomically(reports_dir / f"{picture.name}.pdf", picture.pdf)
        return pictures


def _declaring(section: str) -> Callable[[Run], bool]:
    return lambda x: section in (x.declared.section, *x.declared.also_in) and not x.study_name


FIGURES = {
    one.grid: one
    for one in (
        FigureSet(
            "figure1", "Figure 1", "figure1[abc]", lambda run: bool(run.study_name), _figure_1
        ),
        FigureSet(
            "figure2", "Figures 2 to 4", "figure[234]", _declaring("figure2"), _figures_2_to_4
        ),
        FigureSet("figure5", "Figure 5", "figure5|curves", _declaring("figure5"), _figure_5),
        FigureSet(
            "cond_prior",
            "The learned conditional prior",
            f"cond_prior_(samples|{'|'.join(PRIOR_CAPTIONS)})",
            _declaring("cond_prior"),
            _conditional_prior,
        ),
    )
}
