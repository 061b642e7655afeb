"""What a search leaves: its trials as a table and a plot, and the best settings as a method."""

import math
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, starmap
from pathlib import Path
from typing import Any

import yaml
from matplotlib.figure import Figure

from benchmark.config import networks
from benchmark.config.arguments import Request
from benchmark.config.cell import STAGE, Cell, stages_in
from benchmark.config.declarations import BLOCK
from benchmark.config.plan import plan_runs
from benchmark.config.search import Range, Search
from benchmark.config.settings import as_list, flatten
from benchmark.config.swept import setting_text
from benchmark.errors import UserError
from benchmark.reporting import plots
from benchmark.reporting.columns import Metric, chosen_metrics
from benchmark.reporting.results import format_override
from benchmark.runs.folder import RunFolder
from benchmark.support.files import csv_of, write_atomically
from benchmark.support.terminal import print_columns

HEADER = "# Written by `delta-bench tune`, which replaces it unless you remove this line."
PANELS_ACROSS = 3


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    cell: Cell
    score: float | None = None
    diverged: bool = False

    @property
    def is_over(self) -> bool:
        return self.diverged or self.score is not None

    def loss(self, metric: Metric) -> float:
        if self.score is None:
            return math.inf
        return self.score if metric.lower_is_better else -self.score


def config_dir_of(search: Search) -> Path:
    """Prefer the user's own, since a command takes only one and their method's code is there."""
    return search.arguments.config_dir or search.first.site.reports_dir / "tuned"


def method_file(search: Search) -> Path:
    """Say where the best settings go. Ask before the first trial, since it may be refused."""
    path = config_dir_of(search) / "method" / f"{search.name}.yaml"
    taken = search.name in Request(search.arguments).catalogue.names("method") or path.exists()
    if taken and not (path.exists() and path.read_bytes().startswith(HEADER.encode())):
        raise UserError(f"there is a method {search.name} already. Give another as name=NAME.")
    return path


def report_search(search: Search, trials: Sequence[Trial]) -> None:
    (metric,) = chosen_metrics([search.metric])
    best = min(trials, key=lambda trial: trial.loss(metric))
    if best.score is None:
        raise UserError("every trial diverged. Search lower learning rates.")
    rows = [
        [str(number), *map(setting_text, trial.settings.values()), _score_text(trial, metric)]
        for number, trial in enumerate(trials, start=1)
    ]
    print_columns(["trial", *trials[0].settings, metric.with_arrow], rows)
    said = (
        f"Trial {trials.index(best) + 1} of {len(trials)} is the best, with "
        f"{_score_text(best, metric)}. Trial 1 has the defaults. {_criterion(search, metric)}"
    )
    print(textwrap.fill(said, 80))
    stem = search.first.site.reports_dir / f"tune_{search.name}"
    write_atomically(stem.with_suffix(".csv"), _csv(search, trials))
    with plots.styled():
        write_atomically(
            stem.with_suffix(".png"), plots.encoded(_figure(search, trials, metric, best))
        )
    _write_method(search, metric, best, len(trials), said)
    print(f"Trials: {stem}.csv and .png\nBest:   {method_file(search)}")


def comparison(search: Search) -> str:
    """Return the sweep that compares the method with its best trial, under the same settings."""
    ours = ("method", "seed", "split", "evaluation.likelihood", "review_images")
    typed = {key: x for key, x in search.arguments.values.items() if key not in ours}
    settings = {"profile": search.cell.profile} | typed | {"seeds": "0,1,2"}
    settings["methods"] = f"{search.cell.method.name},{search.name}"
    words = ["--config-dir", str(config_dir_of(search)), "+grid=demo"]
    return shlex.join(["delta-bench", "sweep", *words, *starmap(format_override, settings.items())])


def _score_text(trial: Trial, metric: Metric) -> str:
    return "diverged" if trial.score is None else metric.text(trial.score)


def _criterion(search: Search, metric: Metric) -> str:
    if metric.name == "likelihood":
        by = f"the {metric.heading.lower()} of held-out images' weak labels, not by clean ones"
    else:
        by = f"{metric.heading} on held-out images with their clean labels"
        by = by.removesuffix(" with their clean labels") if metric.name == "fid" else by
    return f"It was chosen by {by}, at seed {search.cell.seed} alone. No test image was used."


def _csv(search: Search, trials: Sequence[Trial]) -> str:
    lines = [
        {
            "trial": number,
            **one.settings,
            search.metric: one.score,
            "folder": RunFolder(search.first.site.results_dir, one.cell).path.name,
        }
        for number, one in enumerate(trials, start=1)
    ]
    return csv_of(list(lines[0]), lines)


def _write_method(search: Search, metric: Metric, best: Trial, count: int, said: str) -> None:
    """Extend the method's file with each setting in which the best trial differs from it."""
    method, path = best.cell.method, method_file(search)
    base = Request(search.arguments).catalogue.load("method", method.name)
    label = f"{method.label} (best trial)"
    remark = f"{label} is the best of {count} trials on {best.cell.annotation.name}. "
    remark += _criterion(search, metric)
    earlier = method.declares.remarks
    declares = {
        "remarks": {x: f"{earlier.get(x, '')} {remark}".strip() for x in as_list(base["takes"])},
        "report": {"proposed": False, "control": False, "tuning_trials": count},
    }
    content: dict[str, Any] = {"defaults": [method.name, "_self_"], "label": label, BLOCK: declares}
    comment = textwrap.fill(f"{search.cell.title}. {said}", 98)
    top = f"{HEADER}\n{textwrap.indent(comment, '# ')}\n\n"

    def write(settings: dict[str, Any]) -> None:
        for key, value in settings.items():
            *parents, leaf = key.removeprefix("method.").split(".")
            part = content
            for parent in parents:
                part = part.setdefault(parent, {})
            part[leaf] = value
        write_atomically(path, top + yaml.safe_dump(content, sort_keys=False, allow_unicode=True))

    typed = search.arguments.values
    choices = {f"{key}.{STAGE}": x[STAGE] for key, x in stages_in(method.arguments).items()}
    choices = {key: x for key, x in choices.items() if f"method.{key.partition('.')[0]}" in typed}
    choices |= {f"{BLOCK}.network": typed[networks.KEY]} if typed.get(networks.KEY) else {}
    write(choices | best.settings)
    # Whatever still differs was typed, or is a profile's default that goes by the method's name.
    kept = {key: x for key, x in typed.items() if not key.startswith("method.")}
    kept["method"] = search.name
    arguments = replace(search.arguments, values=kept, config_dir=config_dir_of(search))
    got = dict(flatten(plan_runs(arguments).cells[0].method.arguments))
    write({key: x for key, x in flatten(method.arguments) if got.get(key) != x})


def _figure(search: Search, trials: Sequence[Trial], metric: Metric, best: Trial) -> Figure:
    """Plot the scores in order, and against each setting."""
    diverged = sum(trial.diverged for trial in trials)
    left_out = f" Trials that diverged are left out: {diverged}." if diverged else ""
    title = f"{search.cell.title}, profile {search.cell.profile}. The square has the defaults, and "
    title += f"the star is the best trial. {_criterion(search, metric)}{left_out}"
    figure, each = plots.panels(title, (3, 2.6), 1 + len(search.space), PANELS_ACROSS)
    scored = [(n, one, one.score) for n, one in enumerate(trials, 1) if one.score is not None]
    scores = [score for *_, score in scored]
    for axes, (key, entry) in zip(each, {"trial": None, **search.space}.items(), strict=True):
        for number, trial, score in scored:
            x = trial.settings.get(key, number)
            style = "C1*" if trial is best else "ks" if number == 1 else "C0o"
            at = setting_text(x) if isinstance(entry, list) else x
            axes.plot([at], [score], style, markersize=12 if trial is best else 5)
        if entry is None:
            so_far = list(accumulate(scores, min if metric.lower_is_better else max))
            axes.step([n for n, *_ in scored], so_far, "C1", where="post", linewidth=1)
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        elif isinstance(entry, Range) and entry.log:
            ticks = [entry.low, math.sqrt(entry.low * entry.high), entry.high]
            plots.set_ticks(axes, [float(f"{tick:.3g}") for tick in ticks])
        axes.set(xlabel=key, ylabel=metric.with_arrow)
        axes.grid(alpha=0.3)
    return figure
