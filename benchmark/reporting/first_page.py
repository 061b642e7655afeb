"""What was found for each kind of weak label, in a few sentences and one picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.reporting.captions import span
from benchmark.reporting.claims import Contest, against_the_best, contests, counts
from benchmark.reporting.columns import Metric
from benchmark.reporting.figures import Drawn, FigureSet
from benchmark.reporting.results import SMOKE_TEST, Run
from benchmark.reporting.samples import pictured, samples_caption, samples_figure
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
WITHOUT_A_RIVAL = ("fid", "labels_before", "labels_after", "accuracy")
NOTHING = "There are no results to compare yet."
ONLY_A_SMOKE_TEST = (
    f"Profile {SMOKE_TEST} is a smoke test. It shows that the code runs, and gives no verdict on "
    "the paper."
)
NEXT_STEP = 'For the paper\'s data on a CPU, run make table1 ARGS="profile=latent".'


@dataclass(frozen=True)
class Duel:
    """DELTA and the rival that has the best mean in one metric."""

    contest: Contest
    metric: Metric
    rival: Row

    @property
    def means(self) -> tuple[float, float]:
        return self.contest.delta.mean(self.metric.name), self.rival.mean(self.metric.name)


def first_page(tables: Mapping[int, Sequence[Table]], reports_dir: Path) -> Section:
    """`tables` hold the grids' own cells alone, by the paper's number."""
    paragraphs, quoted = {}, []
    for kind, (number, annotations) in KINDS.items():
        finished = [_finished(table, annotations) for table in tables[number]]
        best = foremost([x for x in finished if x.rows and (number == 4 or _by_distance([x]))])
        paragraphs[kind] = " ".join(_paragraph(best, annotations, tables)) if best else NOTHING
        quoted += best
    rendered = [table for table in tables[1] if table.run.is_rendered]
    figure = FigureSet("found", TITLE, "found", _picture)
    pictures = figure.write(_runs_to_picture([*rendered, *quoted]), reports_dir)
    return Section("found", TITLE, None, [], pictures, _how_to_read(quoted), paragraphs)


def _finished(table: Table, annotations: Sequence[str]) -> Table:
    """Keep only the rows on those annotations that have a result."""
    rows = [row for row in table.rows if row.done and row.run.name("annotation") in annotations]
    return replace(table, rows=rows)


def _distance(table: Table) -> list[Metric]:
    return [x for name in DISTANCES for x in table.metrics if x.name == name][:1]


def _duels(contest: Contest, metrics: Iterable[Metric]) -> Iterator[Duel]:
    for metric in metrics:
        each = [Duel(contest, metric, row) for row in contest.rivals if metric.name in row.entries]
        if each and metric.name in contest.delta.entries:
            yield (min if metric.lower_is_better else max)(each, key=lambda duel: duel.means[1])


def _by_distance(tables: Sequence[Table], number: int = 1) -> list[Duel]:
    return [duel for one in contests(number, tables) for duel in _duels(one, _distance(one.table))]


def _paragraph(
    best: Sequence[Table], annotations: Sequence[str], tables: Mapping[int, Sequence[Table]]
) -> list[str]:
    found, run = _by_distance(best), best[0].run
    rows = [row for one in found for row in (one.contest.delta, *one.contest.rivals)]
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
    shown = [x for x in table.metrics if x.name in WITHOUT_A_RIVAL and x.name in row.entries]
    scores = ", ".join(f"{x.heading} {row.mean(x.name):.1f}" for x in shown)
    return f"{row.label} on {table.dataset}: {scores or 'no scores'}."


def _example(duel: Duel) -> str:
    """The duel is the table's first, so that none is picked for its result."""
    table, delta, rival = duel.contest.table, duel.contest.delta, duel.rival
    ours, theirs = duel.means
    labels = "" if delta.run.name("annotation") == "real" else f" ({delta.annotation})"
    said = f"On {table.dataset}{labels}, {delta.label}'s {duel.metric.heading} is {ours:,.1f}"
    said += f" against {rival.label}'s {theirs:,.1f}"
    if all("consistency" in row.entries for row in (delta, rival)):
        ours, theirs = (row.mean("consistency") for row in (delta, rival))
        said += f", and {ours:.0f}% of its samples are of the requested class"
        said += f", against {theirs:.0f}%"
    return f"{said}."


def _ratios(found: Iterable[Duel]) -> list[float]:
    return [ours / theirs for ours, theirs in (duel.means for duel in found) if theirs > 0]


def _lead_sentence(found: Sequence[Duel]) -> list[str]:
    if len(ratios := _ratios(found)) < 2:
        return []
    rivals = {row.label: None for one in found for row in one.contest.rivals}
    return [
        f"{found[0].contest.delta.label}'s samples are closer to real images than those of "
        f"{_listed(rivals)} in {sum(x < 1 for x in ratios)} of {len(ratios)} settings, at "
        f"{span(ratios, '{:.2f}')} times the {'best ' * (len(rivals) > 1)}rival's distance."
    ]


def _tally(found: Sequence[Duel]) -> str:
    outcomes = [x.verdict for one in found for x in against_the_best(one.contest)]
    better, unclear, worse, untested = counts(outcomes)
    if untested == len(outcomes):
        return "One seed cannot tell a difference from chance."
    said = f"Metric by metric, DELTA is clearly better in {better} of "
    said += f"{counted(len(outcomes), 'comparison')} and clearly worse in {worse or 'none'}"
    said += f", with no clear difference in {unclear}" if unclear else ""
    return said + (f"; {untested} need more seeds." if untested else ".")


def _baselines(tables: Sequence[Table]) -> list[str]:
    if not (ratios := _ratios(_by_distance(tables, 2))):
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
        duels = _duels(replace(one, rivals=rivals), one.table.metrics)
        gains += [ours - theirs for ours, theirs in (duel.means for duel in duels)]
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
    names = [x.heading for table in quoted for x in _distance(table) if x.name == "cw_fid"]
    if names:
        said.append(
            f"{' or '.join(dict.fromkeys(names))} is the distance between a class's samples and "
            "its real images, so lower is better."
        )
    if has_verdicts := any(x.rival.run.profile != SMOKE_TEST for x in _by_distance(quoted)):
        said.append('"Clearly" means by more than the spread over seeds can explain.')
    for profile, encoder in dict.fromkeys(
        (x.profile, x.encoder) for x in runs if x.scored_in_space
    ):
        said.append(
            f"In profile {profile}, the methods saw features of the pretrained {encoder}, not "
            "pixels, and were scored in them. That tests the paper's ideas, not its numbers."
        )
    said += [ONLY_A_SMOKE_TEST] if any(run.profile == SMOKE_TEST for run in runs) else []
    return [" ".join(said if has_verdicts else [*said, NEXT_STEP])]


def _runs_to_picture(tables: Sequence[Table]) -> list[Run]:
    """Choose the strongest profile's first setting. Rendered samples go before nearest photos."""
    choices = []
    for one in (duel.contest for duel in _by_distance(tables)):
        if pictured(rows := [row for row in one.table.rows if row in (one.delta, *one.rivals)]):
            choices.append(((one.delta.run.strength, one.delta.run.is_rendered), rows))
    _, rows = max(choices, key=lambda choice: choice[0], default=(None, []))
    return [run for row in rows for run in row.done]


def _picture(table: Table) -> Drawn:
    said = samples_caption(
        "Each column is one class: a real image, and then each method's samples.", table
    )
    yield "found", said, samples_figure(replace(table, name="Samples"), 2)
