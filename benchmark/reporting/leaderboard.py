"""The leaderboard: a page that ranks the methods on each dataset, profile and kind of labels."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.reporting.captions import notes
from benchmark.reporting.columns import GAUSSIAN, RANKED, SAMPLE_METRICS, Metric
from benchmark.reporting.comparison import mean_ranks
from benchmark.reporting.layout import NO_VALUE, measured
from benchmark.reporting.results import Run, grouped
from benchmark.reporting.table import Row, Table, build_tables
from benchmark.support.files import render_html, write_atomically

PAGE = "leaderboard.html"
ALL, OTHER, CLEAN = "All weak labels", "Other labels", "Clean labels"
KINDS = {
    "The paper's six": ("sym40", "asym40", "random", "class_dependent", "labels1", "labels10"),
    "Noisy labels": ("sym40", "asym40", "instance40", "open_set"),
    "Candidate sets": (
        *("random", "class_dependent", "instance_sets"),
        *("noisy_sets", "complementary", "long_tail"),
    ),
    "Few labels": ("labels1", "labels10"),
    "Mixed labels": ("mixed",),
    "People's labels": ("real", "given"),
    CLEAN: ("clean", "open_set_clean", "long_tail_clean"),
}


@dataclass(frozen=True)
class Entry:
    """One place in a table. It is sorted by `value`, where it has one."""

    text: str
    note: str = ""
    value: float | None = None


@dataclass(frozen=True)
class Board:
    """`tables` has each table's headings and lines, by its title. The first gives the ranks."""

    subject: str
    kind: str
    tables: dict[str, tuple[list[str], list[list[Entry]]]]
    caption: str


def write_leaderboard(runs: Sequence[Run], reports_dir: Path) -> None:
    page = render_html(Path(__file__).with_name(PAGE), boards=list(boards(runs)))
    write_atomically(reports_dir / PAGE, page)


def boards(runs: Sequence[Run]) -> Iterator[Board]:
    """Only test scores on an annotation's usual settings count."""
    runs = [x for x in runs if x.settings["split"] == "test" and x.metrics and not x.study_name]
    runs = [run for run in runs if not run.changes_to("annotation")]
    names = [*(metric.name for metric in SAMPLE_METRICS), "accuracy"]
    tables = build_tables(runs, "Leaderboard", names)
    for table in sorted(tables, key=lambda x: (-x.run.strength, -len(x.rows), x.subject)):
        groups = list(table.groups.values())
        present = {rows[0].run.name("annotation") for rows in groups}
        others = present - {name for members in KINDS.values() for name in members}
        for kind, members in {ALL: present - set(KINDS[CLEAN]), **KINDS, OTHER: others}.items():
            if cells := [rows for rows in groups if rows[0].run.name("annotation") in members]:
                yield _board(table, kind, cells)


def _board(table: Table, kind: str, cells: list[list[Row]]) -> Board:
    methods = grouped((row for rows in cells for row in rows), lambda row: row.label)
    ranked = [metric for metric in table.metrics if metric.name in RANKED]
    # As in every table, a pretrained method is not ranked with those that train from nothing.
    plain = [[row for row in rows if not row.run.pretrained] or rows for rows in cells]
    ranks = [mean_ranks(plain, metric) for metric in ranked]

    def place(label: str) -> tuple[int, float, int]:
        own = [x[label] for x in ranks if label in x]
        return -len(own), sum(own), -len(methods[label])

    labels = sorted(methods, key=place)
    headings = ["Method", *(f"Rank on {metric.heading} ↓" for metric in ranked)]
    headings += ["Cells", "Seeds", "Minutes a cell", "Tuning trials", "Pretrained parts"]
    lines = [
        [Entry(x), *(_number(y.get(x), "{:.2f}") for y in ranks), *_about(methods[x], len(cells))]
        for x in labels
    ]
    tables = {"Mean ranks": (headings, lines)}
    for metric in sorted(table.metrics, key=lambda metric: metric not in ranked):
        lines = [[Entry(x), *(_score(rows, x, metric) for rows in cells)] for x in labels]
        if lines := [line for line in lines if any(x.value is not None for x in line)]:
            tables[metric.with_arrow] = ["Method", *(rows[0].annotation for rows in cells)], lines
    runs = [run for rows in cells for row in rows for run in row.runs]
    measures = {name for run in runs for name in run.metrics} & table.metric_names
    said = [note.text for note in notes(runs, measures) if note.is_vital]
    said += [GAUSSIAN] if table.run.scored_in_space and "cw_fid" in measures else []
    return Board(table.subject, kind, tables, " ".join(said))


def _about(rows: Sequence[Row], cells: int) -> list[Entry]:
    runs, first = [run for row in rows for run in row.runs], rows[0].run
    spent = [x.seconds["training"] + sum(x.stage_seconds.values()) for x in runs if x.seconds]
    machines = {x.hardware.get("gpu") or "CPU" for x in runs if not x.is_from_elsewhere}
    minutes = _number(statistics.fmean(spent) / 60 if spent else None, "{:.2f}")
    return [
        Entry(f"{len(rows)} of {cells}", value=len(rows)),
        _number(min(len(row.runs) for row in rows), "{}"),
        Entry(minutes.text, ", ".join(sorted(machines)), minutes.value),
        _number(first.tuning_trials, "{}"),
        Entry(", ".join(filter(None, [first.encoder, *first.pretrained])) or "none"),
    ]


def _score(rows: Sequence[Row], label: str, metric: Metric) -> Entry:
    for row in rows:
        if row.label == label and metric.name in row.entries:
            field = measured(row, metric)
            return Entry(field.text, field.note, round(row.mean(metric.name), metric.decimals))
    return Entry(NO_VALUE)


def _number(value: float | None, form: str) -> Entry:
    return Entry(NO_VALUE) if value is None else Entry(form.format(value), value=round(value, 4))
