"""The report's figures, each drawn from the runs of one grid, and the pictures beside a table."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from matplotlib.figure import Figure

from benchmark.config.cell import settings_id
from benchmark.reporting import plots
from benchmark.reporting.captions import budget, picture_keys
from benchmark.reporting.results import Run
from benchmark.reporting.samples import samples_caption, samples_figure, sheets
from benchmark.reporting.table import Table, build_tables
from benchmark.support.terminal import counted

NAIVE_FIGURES = {"cifar10": 3, "imagenette": 4}  # Any other dataset's is Figure 2.
PRIOR_CAPTIONS = {
    "variances": "The variance of each reverse step, which grows with tau.",
    "trajectory": "One sample of each class, from the prior (top) to the image.",
    "embeddings": "The image that each class's diffusion ends near.",
}
EXHIBITS = {"lines": plots.curves, "rows": plots.matrices}  # Any other is a sheet of images.
Drawn = Iterator[tuple[str, str, Figure | None]]  # Each is a name, a caption and a figure.


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure

    @cached_property
    def png(self) -> bytes:
        return plots.encoded(self.figure)

    @property
    def pdf(self) -> bytes:
        return plots.encoded(self.figure, "pdf")


def write_table_pictures(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Write each table's samples, and whatever its methods show of themselves."""
    files = {}
    with plots.styled():
        for number, table in enumerate(_sizes_together(tables), start=1):
            is_small = len(table.groups) <= 2 and max(map(len, table.groups.values())) <= 3
            drawn = {"samples": samples_figure(table, 5 if is_small else 3, abreast=2)}
            for kind, figure in (drawn | _exhibits(table)).items():
                if figure:
                    files[f"{_numbered(f'{name}_{kind}', number)}.png"] = plots.encoded(figure)
    kinds = {"samples", "transition", *(x for t in tables for run in t.runs for x in run.exhibits)}
    pattern = rf"{re.escape(name)}_({'|'.join(map(re.escape, kinds))})(_\d+)?"
    return plots.replace_pictures(reports_dir, pattern, files)


def _exhibits(table: Table) -> dict[str, Figure]:
    """Draw what the methods show of themselves, from each row's first finished seed."""
    shown: dict[str, dict[str, Run]] = {}
    for row in [row for row in table.rows if row.done]:
        label = row.label if len(table.groups) == 1 else f"{row.annotation}, {row.label}"
        for name in filter(str.isidentifier, row.done[0].exhibits):
            shown.setdefault(name, {})[label] = row.done[0]
    figures = {}
    for name, runs in shown.items():
        exhibit = next(iter(runs.values())).exhibits[name]
        draw = next((x for key, x in EXHIBITS.items() if key in exhibit), sheets)
        if figure := draw(name, runs, f"{exhibit['title']}. {table.title}"):
            figures[name] = figure
    return figures


def _numbered(name: str, number: int) -> str:
    return f"{name}_{number}" if number > 1 else name


def _sizes_together(tables: Sequence[Table]) -> Sequence[Table]:
    """Join the tables that differ only in resolution, so that one picture has a panel for each."""
    unlike = dict.fromkeys(["seed", "method", "resolution"])
    alike = len({settings_id(table.run.settings | unlike) for table in tables}) == 1
    if len(tables) < 2 or not alike or any(len(table.groups) > 1 for table in tables):
        return tables
    sides = [(row, row.run.settings["resolution"]) for table in tables for row in table.rows]
    rows = [replace(row, annotation=f"{row.annotation}, {side}x{side}") for row, side in sides]
    return [replace(tables[0], rows=rows)]


def _figure_1(table: Table) -> Drawn:
    for row in [row for row in table.rows if row.done]:
        runs, about = row.done, f"{row.label} on {row.annotation}, {table.subject}"
        images = f"{runs[0].protocol['accuracy_images']:,} {runs[0].protocol['split']} images"
        basis = f"{budget(table.runs).text} {images}, {counted(len(runs), 'seed')}."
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
    number = NAIVE_FIGURES.get(table.run.name("dataset"), 2)
    said = samples_caption("Samples of models that take their weak labels at face value.", table)
    yield f"figure{number}", said, samples_figure(replace(table, name=f"Figure {number}"), 3)


def _figure_5(table: Table) -> Drawn:
    said = samples_caption("Vanilla above DELTA, from the same starting noise.", table)
    yield "figure5", said, samples_figure(replace(table, name="Figure 5"), 2)
    said = "Training curves of the first seed. The two methods' generative losses are not one loss."
    yield "curves", said, plots.training_curves(table, f"Training: {table.subject}")


def _conditional_prior(table: Table) -> Drawn:
    said = samples_caption("Samples for each tau, from the same starting noise.", table)
    yield "cond_prior_samples", said, samples_figure(table, 3)
    for name, figure in _exhibits(table).items():
        yield f"cond_prior_{name}", PRIOR_CAPTIONS.get(name, ""), figure


@dataclass(frozen=True)
class FigureSet:
    """The figures of one grid. `files` is a pattern for the names of all that it may draw."""

    grid: str
    title: str
    files: str
    draw: Callable[[Table], Drawn]

    def shows(self, run: Run) -> bool:
        """Pick its runs out of those of the grid `figures`, which has every figure's."""
        sections = ["figure1"] if run.study_name else [run.declared.section, *run.declared.also_in]
        return self.grid in sections

    def write(self, runs: Sequence[Run], reports_dir: Path) -> list[Picture]:
        """Where it was run in several ways, the later ones' names end in _2, _3 and so on."""
        pictures, seen = [], Counter[str]()
        with plots.styled():
            for table in build_tables([run for run in runs if run.state == "done"], self.title):
                for name, said, figure in self.draw(table):
                    if figure:
                        seen[name] += 1
                        caption = " ".join([said, *picture_keys(table.runs)])
                        pictures.append(Picture(_numbered(name, seen[name]), caption, figure))
        files = {f"{x.name}.{kind}": getattr(x, kind) for x in pictures for kind in ("png", "pdf")}
        plots.replace_pictures(reports_dir, rf"({self.files})(_\d+)?", files)
        return pictures


PRIOR_FILES = f"cond_prior_(samples|{'|'.join(PRIOR_CAPTIONS)})"
FIGURES = {
    one.grid: one
    for one in (
        FigureSet("figure1", "Figure 1", "figure1[abc]", _figure_1),
        FigureSet("figure2", "Figures 2 to 4", "figure[234]", _figures_2_to_4),
        FigureSet("figure5", "Figure 5", "figure5|curves", _figure_5),
        FigureSet("cond_prior", "The learned conditional prior", PRIOR_FILES, _conditional_prior),
    )
}
