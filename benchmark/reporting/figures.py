"""The paper's figures and the conditional prior's: each is drawn from the runs of one grid."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from matplotlib.figure import Figure

from benchmark.files import write_atomically
from benchmark.reporting.plots import (
    MAKER,
    at_single_levels,
    by_level_count,
    method_figures,
    pdf,
    png,
    residuals,
    styled,
    training_curves,
)
from benchmark.reporting.results import Run
from benchmark.reporting.sample_grids import samples_figure
from benchmark.reporting.table import Table, build_tables
from benchmark.terminal import counted

NAIVE_FIGURES = {"cifar10": 3, "imagenette": 4}  # any other dataset's is Figure 2
PRIOR_CAPTIONS = {
    "variances": "The variance of each reverse step, which grows with tau.",
    "trajectory": "One sample of each class, from the prior (top) to the image.",
    "embeddings": "The image that each class's diffusion ends near.",
}
Drawn = Iterator[tuple[str, str, Figure | None]]  # name, caption, figure


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    caption: str
    figure: Figure

    @cached_property
    def png(self) -> bytes:
        return png(self.figure)

    @cached_property
    def pdf(self) -> bytes:
        return pdf(self.figure)


def _figure_1(table: Table) -> Drawn:
    for group in table.groups:
        for row in [row for row in group.rows if row.done]:
            runs, about = row.done, f"{row.label} on {group.label}, {table.subject}"
            images = f"{runs[0].protocol['accuracy_images']:,} {runs[0].protocol['split']} images"
            basis = f"{table.sentences[0]} {images}, {counted(len(runs), 'seed')}."
            band = " Bands are the sample standard deviation." if runs[1:] else ""
            said = "Accuracy against the number of noise levels, with noise on the input."
            yield (
                "figure1a",
                f"{said} {basis}{band}",
                by_level_count(runs, f"Figure 1(a): {about}"),
            )
            said = "Accuracy from a single noise level."
            yield (
                "figure1b",
                f"{said} {basis}{band}",
                at_single_levels(runs, f"Figure 1(b): {about}"),
            )
            said = (
                "Each image's error under its true class: its mean inside Eq. 15's interval, less "
                "its mean at the two ends. Theorem 3 has this at zero. Bars are medians."
            )
            yield "figure1c", f"{said} {basis}", residuals(runs, f"Figure 1(c): {about}")


def _figures_2_to_4(table: Table) -> Drawn:
    number = NAIVE_FIGURES.get(table.rows[0].name("dataset"), 2)
    said = f"Samples of models that take their weak labels at face value. {table.sentences[0]}"
    yield f"figure{number}", said, samples_figure(replace(table, name=f"Figure {number}"), 3, 1)


def _figure_5(table: Table) -> Drawn:
    said = f"Vanilla above DELTA, from the same starting noise. {table.sentences[0]}"
    yield "figure5", said, samples_figure(replace(table, name="Figure 5"), 2, 1)
    said = "Training curves of the first seed. The two methods' generative losses are not one loss."
    yield "curves", said, training_curves(table, f"Training: {table.subject}")


def _conditional_prior(table: Table) -> Drawn:
    said = f"Samples for each tau, from the same starting noise. {table.sentences[0]}"
    yield "cond_prior_samples", said, samples_figure(table, 3, 1)
    for name, figure in method_figures(table).items():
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
        with styled():
            for table in build_tables([run for run in runs if run.state == "done"], self.title):
                for name, caption, figure in self.draw(table):
                    if figure:
                        seen.append(name)
                        number = f"_{seen.count(name)}" if seen.count(name) > 1 else ""
                        pictures.append(Picture(name + number, caption, figure))
        return pictures

    def write(self, runs: Sequence[Run], reports_dir: Path) -> list[Picture]:
        pictures = self.pictures(runs)
        for earlier in reports_dir.glob("*.p[nd][gf]"):  # or they would pass for this report's
            named = re.fullmatch(rf"({self.files})(_\d+)?", earlier.stem)
            if named and MAKER.encode() in earlier.read_bytes():  # a user's own stays
                earlier.unlink(missing_ok=True)
        for picture in pictures:
            write_atomically(reports_dir / f"{picture.name}.png", picture.png)
            write_atomically(reports_dir / f"{picture.name}.pdf", picture.pdf)
        return pictures


def _declaring(section: str) -> Callable[[Run], bool]:
    return lambda run: (
        section in (run.declared.section, *run.declared.also_in) and not run.study_name
    )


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
