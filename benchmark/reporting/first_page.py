"""What was found for each kind of weak label, in a few sentences and one picture."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchmark.reporting.captions import span
from benchmark.reporting.claims import Contest, against_the_best, contests, counts
from benchmark.reporting.columns import Metric
from benchmark.reporting.figures import Drawn, FigureSet
from benchmark.reporting.results import SMOKE_TEST, Run
from benchmark.reporting.samples import has_tiles, pictured, samples_caption, samples_figure
from benchmark.reporting.sections import Section
from benchmark.reporting.table import Row, Table, foremost
from benchmark.support.terminal import counted

TITLE = "What was found"
KINDS = {  # Each has the number of its table, and its annotations.
    "Noisy labels": (1, ("sym40", "asym40")),
    "Candidate sets": (1, ("random", "class_dependent")),
    "Few labels": (1, ("labels1", "labels10")),
    "People's labels": (4, ("real",)),
}
DISTANCES = ("cw_fid", "fid")  # The first that was measured leads.
ALONE = (
    "fid",
    "labels_before",
    "labels_after",
    "accuracy",
)  # These are given where DELTA has no rival.
NOTHING = "There are no results to compare yet."
ONLY_A_SMOKE_TEST = (
    f"Profile {SMOKE_TEST} is a smoke test. It shows that the code runs, and gives no verdict on "
    "the paper."
)
NEXT_STEP = 'For the paper\'s data on a CPU, run make table1 ARGS="profile=latent".'


def first_page(tables: Mapping[int, Sequence[Table]], reports_dir: Path) -> Section:
    """`tables` hold the grids' own cells alone, by the paper's number."""
    paragraphs, quoted = {}, []
    for kind, (number, annotations) in KINDS.items():
        finished = [_finished(table, annotations) for table in tables[number]]
        best = foremost([x for x in finished if x.groups and (number == 4 or _contests([x]))])
        paragraphs[kind] = " ".join(_paragraph(best, annotations, tables)) if best else NOTHING
        quoted += best
    figure = FigureSet("found", TITLE, "found", _picture)
    pictures = figure.write(_runs_to_picture(_contests(quoted)), reports_dir)
    return Section("found", TITLE, None, [], pictures, _how_to_read(quoted), paragraphs)


def _finished(table: Table, annotations: Sequence[str]) -> Table:
    """Keep only the rows on those annotations that have a result."""
    groups = [
        replace(group, rows=rows)
        for group in table.groups
        if (rows := [x for x in group.rows if x.done and x.run.name("annotation") in annotations])
    ]
    return replace(table, groups=groups)


def _contests(tables: Sequence[Table]) -> list[Contest]:
    """Return the contests against Table 1's rivals in which samples were scored."""
    return [one for one in contests(1, tables) if _against(one, _distance(one.table))]


def _distance(table: Table) -> Metric | None:
    return next((x for name in DISTANCES for x in table.metrics if x.name == name), None)


def _against(contest: Contest, metric: Metric | None) -> tuple[float, float, Row] | None:
    """Return DELTA's mean, the best rival's mean and that rival, unless one side lacks them."""
    rivals = [row for row in contest.rivals if metric and metric.name in row.entries]
    if not metric or not rivals or metric.name not in contest.delta.entries:
        return None
    rival = (min if metric.lower_is_better else max)(rivals, key=lambda x: x.mean(metric.name))
    return contest.delta.mean(metric.name), rival.mean(metric.name), rival


def _paragraph(
    best: Sequence[Table], annotations: Sequence[str], tables: Mapping[int, Sequence[Table]]
) -> list[str]:
    found, run = _contests(best), best[0].run
    rows = [row for one in found for row in (one.delta, *one.rivals)]
    rows = rows or [row for table in best for row in table.rows]
    seeds = span([len(row.done) for row in rows])
    source = f"({best[0].conditions.removeprefix(', ')}; {seeds} seed{'s' * (seeds != '1')})"
    if not found:
        return [*(_alone(table, row) for table in best for row in table.rows), source]
    if run.profile == SMOKE_TEST:
        return [_example(found[0]), source]
    second, third = (
        [_finished(x, annotations) for x in tables[number] if x.conditions == best[0].conditions]
        for number in (2, 3)
    )
    said = [*_lead_sentence(found), _example(found[0]), _tally(found)]
    return [*said, *_baselines(second), *_classifiers(third), source]


def _listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def _alone(table: Table, row: Row) -> str:
    shown = [x for x in table.metrics if x.name in ALONE and x.name in row.entries]
    scores = ", ".join(f"{x.heading} {row.mean(x.name):.1f}" for x in shown)
    return f"{row.label} on {table.dataset}: {scores or 'no scores'}."


def _example(contest: Contest) -> str:
    """The contest is the table's first, so that none is picked for its result."""
    delta, metric = contest.delta, _distance(contest.table)
    closest = _against(contest, metric)
    assert metric is not None
    assert closest is not None
    ours, theirs, rival = closest
    labels = "" if delta.run.name("annotation") == "real" else f" ({contest.group.label})"
    said = f"On {contest.table.dataset}{labels}, {delta.label}'s {metric.heading} is {ours:,.1f}"
    said += f" against {rival.label}'s {theirs:,.1f}"
    if all("consistency" in row.entries for row in (delta, rival)):
        ours, theirs = (row.mean("consistency") for row in (delta, rival))
        said += f", and {ours:.0f}% of its samples are of the requested class"
        said += f", against {theirs:.0f}%"
    return f"{said}."


def _distance_ratios(found: Iterable[Contest]) -> list[float]:
    closest = filter(None, (_against(one, _distance(one.table)) for one in found))
    return [ours / theirs for ours, theirs, _ in closest if theirs > 0]


def _lead_sentence(found: Sequence[Contest]) -> list[str]:
    if len(ratios := _distance_ratios(found)) < 2:
        return []
    rivals = {row.label: None for one in found for row in one.rivals}
    return [
        f"{found[0].delta.label}'s samples are closer to real images than those of "
        f"{_listed(rivals)} in {sum(x < 1 for x in ratios)} of {len(ratios)} settings, at "
        f"{span(ratios, '{:.2f}')} times the {'best ' * (len(rivals) > 1)}rival's distance."
    ]


def _tally(found: Sequence[Contest]) -> str:
    outcomes = [x.verdict for one in found for x in against_the_best("vanilla", one)]
    better, unclear, worse, untested = counts(outcomes)
    if untested == len(outcomes):
        return "One seed cannot tell a difference from chance."
    said = f"Metric by metric, DELTA is clearly better in {better} of "
    said += f"{counted(len(outcomes), 'comparison')} and clearly worse in {worse or 'none'}"
    said += f", with no clear difference in {unclear}" if unclear else ""
    return said + (f"; {untested} need more seeds." if untested else ".")


def _baselines(tables: Sequence[Table]) -> list[str]:
    if not (ratios := _distance_ratios(contests(2, tables))):
        return []
    return [
        f"Its distance is {span(ratios, '{:.2f}')} times that of the best noise-robust diffusion "
        "baseline."
    ]


def _classifiers(tables: Sequence[Table]) -> list[str]:
    """Vanilla is a rival in Table 3 too, but the question here is about ordinary classifiers."""
    gains = []
    for one in contests(3, tables):
        rivals = [row for row in one.rivals if row.run.declared.section == "table3"]
        for metric in one.table.metrics:
            if means := _against(replace(one, rivals=rivals), metric):
                gains.append(means[0] - means[1])
    if not gains:
        return []
    return [f"As a classifier it is {_margin(min(gains), max(gains))} Table 3's best ordinary one."]


def _margin(least: float, most: float) -> str:
    if least < 0 < most:
        return f"from {-least:.1f} points behind to {most:.1f} ahead of"
    side = "ahead of" if most > 0 else "behind"
    return f"{span([abs(least), abs(most)], '{:.1f}')} points {side}"


def _how_to_read(quoted: Sequence[Table]) -> list[str]:
    runs, said = [table.run for table in quoted], []
    names = [x.heading for table in quoted if (x := _distance(table)) and x.name == "cw_fid"]
    if names:
        said.append(
            f"{' or '.join(dict.fromkeys(names))} is the distance between a class's samples and "
            "its real images, so lower is better."
        )
    if has_verdicts := any(x.delta.run.profile != SMOKE_TEST for x in _contests(quoted)):
        said.append('"Clearly" means by more than the spread over seeds can explain.')
    for profile, encoder in dict.fromkeys((x.profile, x.encoder) for x in runs if x.space):
        said.append(
            f"In profile {profile}, the methods saw features of the pretrained {encoder}, not "
            "pixels, and were scored in them. That tests the paper's ideas, not its numbers."
        )
    said += [ONLY_A_SMOKE_TEST] if any(run.profile == SMOKE_TEST for run in runs) else []
    return [" ".join(said if has_verdicts else [*said, NEXT_STEP])]


def _runs_to_picture(found: Sequence[Contest]) -> list[Run]:
    """Choose the strongest profile's first setting, or its first with two methods' drawn images."""
    choices = []
    for one in found:
        rows = [row for row in one.group.rows if row in (one.delta, *one.rivals)]
        drawn = [row for row in rows if any(has_tiles(run.drawn) for run in row.done)]
        is_drawn = one.delta in drawn and len(drawn) > 1
        rows = drawn if is_drawn else rows
        if pictured(replace(one.group, rows=rows)):
            choices.append(((one.delta.run.strength, is_drawn), rows))
    _, rows = max(choices, key=lambda choice: choice[0], default=(None, []))
    return [run for row in rows for run in row.done]


def _picture(table: Table) -> Drawn:
    said = samples_caption(
        "Each column is one class: a real image, and then each method's samples.", table
    )
    yield "found", said, samples_figure(replace(table, name="Samples"), 2)
