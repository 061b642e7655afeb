"""A grid's table as files: whole in Markdown, CSV and LaTeX, and as a brief float for a paper."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from benchmark.reporting import latex
from benchmark.reporting.captions import clipped, notes, short_caption
from benchmark.reporting.formats import as_csv, as_markdown
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.layout import (
    METHODS_DOWN,
    METRICS_DOWN,
    ONE_METRIC,
    Arrangement,
    Layout,
    joint_layout,
    lay_out,
)
from benchmark.reporting.results import Run, brief_overrides, grouped
from benchmark.reporting.table import Table, build_tables, foremost
from benchmark.support.files import write_atomically

log = logging.getLogger(__name__)

BIB_NAME = "references.bib"
BIBLIOGRAPHY = resources.files(__package__).joinpath(BIB_NAME).read_text(encoding="utf-8")
FLOAT, TABULAR, FULL = ".tex", "_tabular.tex", "_full.tex"
TABLE_4_METRICS = ("fid", "is", "labels_before", "labels_after", "accuracy")


@dataclass(frozen=True)
class GridTable:
    """How a grid's results are shown. Only the paper's tables have a number and an arrangement."""

    name: str
    about: str
    metrics: Sequence[str] = ()  # If it names none, all that were measured are shown.
    number: int | None = None
    arrangement: Arrangement | None = None

    @property
    def title(self) -> str:
        return f"Table {self.number}" if self.number else self.about

    def tables(self, runs: Sequence[Run], title: str | None = None) -> list[Table]:
        return build_tables(runs, title or self.title, self.metrics)

    def layouts(self, tables: Sequence[Table]) -> list[Layout]:
        return lay_out(tables, self.arrangement or METHODS_DOWN, self.number)

    def files(self, tables: Sequence[Table], layouts: Sequence[Layout]) -> dict[str, str]:
        """Return the texts of the files that have every run and note, by suffix."""
        csv = as_csv(tables, self.number)
        return {FULL: latex.full_floats(layouts), ".md": as_markdown(layouts), ".csv": csv}

    def for_a_paper(self, tables: Sequence[Table]) -> dict[str, str]:
        """Return the texts of the float and its tabular, which show one profile and protocol."""
        if not (tables := foremost(tables)):
            return dict.fromkeys([FLOAT, TABULAR], "% This table has no cells.\n")
        runs = [run for table in tables for run in table.runs]
        metrics = {name for table in tables for name in table.metric_names}
        how = self.arrangement or (ONE_METRIC if len(metrics) == 1 else METRICS_DOWN)
        layout = joint_layout(tables, how, self.number, brief=True)
        caption = short_caption(notes(runs, metrics, self.number), self._openings(tables, layout))
        label = re.sub(r"[^\w-]", lambda x: f"-{ord(x[0]):x}", self.name, flags=re.ASCII)
        texts = {
            FLOAT: latex.floats(layout, caption, f"tab:{label}"),
            TABULAR: latex.box(layout, latex.is_stacked(layout)),
        }
        return {key: "\n".join([*self._comments(runs), *x, ""]) for key, x in texts.items()}

    def write(self, tables: Sequence[Table], reports_dir: Path) -> list[Layout]:
        layouts = self.layouts(tables)
        write_files(self.files(tables, layouts) | self.for_a_paper(tables), reports_dir, self.name)
        return layouts

    def _openings(self, tables: Sequence[Table], layout: Layout) -> list[str]:
        """Say what was run, at ever less length. Users' names and settings can be of any length."""
        shown = {x.text for b in layout.blocks for line in b.headings + b.lines for x in line}
        methods = {row.label for table in tables for row in table.rows}
        labels = {row.annotation for table in tables for row in table.rows}
        # A sole method or annotation may have no heading in the table, so it is named here.
        sole = [x.pop() for x in (methods, labels) if len(x) == 1 and not x & shown]
        datasets = ", ".join(table.dataset for table in tables)
        details = "; ".join(filter(None, [*sole, brief_overrides(tables[0].run.table_changes)]))
        named = f"{datasets} ({details})" if details else datasets
        subjects = f"{self.about}: {named}", named if details else self.about, self.about
        return [f"{subject}." for subject in (*subjects, clipped(datasets))]

    def _comments(self, runs: Sequence[Run]) -> list[str]:
        """Citations are only offered, so that the table needs no bibliography."""
        lines = [latex.NEEDS, f"% All runs and notes are in {' '.join(self.name.split())}{FULL}."]
        methods = {run.name("method"): run.display["method"]["label"] for run in runs}
        cited = grouped(filter(citation_keys, methods), lambda name: ",".join(citation_keys(name)))
        lines += [f"% To cite the methods from {BIB_NAME}:"] if cited else []
        for keys, names in cited.items():
            lines.append(rf"%   {latex_text(', '.join(methods[x] for x in names))} \cite{{{keys}}}")
        return lines


METHODS_ACROSS = Arrangement(("dataset", "annotation", "metric"), ("method",))
DATASETS_DOWN = Arrangement(("dataset",), ("metric",))
SCHEDULES_ACROSS = Arrangement(("dataset", "metric"), ("method",))
PAPER_TABLES = {
    table.name: table
    for table in (
        GridTable("table1", "Generation from weak labels", (), 1, METRICS_DOWN),
        GridTable("table2", "Noise-robust diffusion baselines", (), 2, METHODS_ACROSS),
        GridTable("table3", "Classification", ("accuracy",), 3, ONE_METRIC),
        GridTable("table4", "People's labels", TABLE_4_METRICS, 4, DATASETS_DOWN),
        GridTable("table5", "The classifier's cost", (), 5, SCHEDULES_ACROSS),
    )
}


def write_files(texts: Mapping[str, str], reports_dir: Path, name: str) -> None:
    """Write the texts by their suffixes, and the bibliography that their comments point to."""
    for suffix, text in texts.items():
        write_atomically(reports_dir / f"{name}{suffix}", text)
    write_references(reports_dir)


def citation_keys(method: str) -> list[str]:
    """Each entry lists its methods. A column of Table 5 may be named `method.schedule`."""
    entries = re.findall(r"^@\w+\{(\w+),[^@]*?methods = \{(.*?)\}", BIBLIOGRAPHY, re.MULTILINE)
    return [key for key, names in entries if set(names.split(", ")) & set(method.split("."))]


def write_references(reports_dir: Path) -> None:
    """Write all entries, since the tables of other sweeps share the file."""
    path, first_line = reports_dir / BIB_NAME, BIBLIOGRAPHY.partition("\n")[0]
    if path.exists() and not path.read_bytes().startswith(first_line.encode()):
        log.warning("%s is not ours, so it is left as it is", path)
    else:
        write_atomically(path, BIBLIOGRAPHY)
