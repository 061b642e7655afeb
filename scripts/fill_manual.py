"""Write the manual's tables of figures and defaults: python scripts/fill_manual.py

A table below a line `<!-- filled: NAME -->` is rewritten from the stored runs or from the code. The
tables are written into the pages, and not only into the built site, so that a git host shows them.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import pandas as pd

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell, plan_grid
from benchmark.config.swept import value_of
from benchmark.reporting.results import Run, describe_overrides, grouped, read_runs, result_files
from benchmark.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PAGES = ("README.md", "docs/results.md", "docs/tuning.md")
TABLE = re.compile(r"(?m)^<!-- filled: (\w+) -->\n((?:\|.*\n)+)")
LATENT = ("profile=latent", "datasets=cifar10", "seeds=0,1,2")
TABLE_1_METHODS = ("naive", "vanilla", "delta")
STRESS_METHODS = ("naive", "delta", "delta_fast", "delta_fast_probe", "two_stage_probe")
HEADLINES = {
    "sym40": "40% changed at random",
    "asym40": "40% of some classes flipped",
    "random": "Random candidate sets",
    "labels1": "Only 1% given",
}
SETS = {
    "groceries": "Groceries",
    "look_alikes": "Look-alikes",
    "imagenette": "Imagenette",
    "cifar10n": "CIFAR-10",
}

Row = list[str]


def stored(*sweep: str, folder: str = "") -> list[Run]:
    """Return a sweep's runs. They are found by their ids, so they have the current defaults."""
    cells = plan_grid(parse_arguments(sweep, "sweep", None)).cells
    runs = [Run.of_folder(RunFolder(REFERENCE / folder, cell)) for cell in cells]
    if missing := [cell.title for cell, run in zip(cells, runs, strict=True) if not run.path]:
        raise SystemExit(f"{REFERENCE / folder} lacks {', '.join(missing)}")
    return runs


def mean(runs: list[Run], annotation: str, method: str, metric: str) -> float:
    chosen = [x for x in runs if (x.name("annotation"), x.name("method")) == (annotation, method)]
    return fmean(run.metrics[metric] for run in chosen)


def labels_of(runs: list[Run], part: str) -> dict[str, str]:
    return {run.name(part): run.display[part]["label"] for run in runs}


def headline(rows: list[Row]) -> Iterator[Row]:
    runs = stored("+grid=table1", *LATENT)

    def entry(annotation: str, method: str) -> str:
        distance = mean(runs, annotation, method, "cw_fid")
        return f"{distance:.0f} ({mean(runs, annotation, method, 'consistency'):.0f}%)"

    yield rows[0]
    for annotation, words in HEADLINES.items():
        yield [words, *(entry(annotation, method) for method in TABLE_1_METHODS)]
    yield ["All correct", entry("clean", "edm"), "", ""]


def distances(rows: list[Row]) -> Iterator[Row]:
    runs, table2 = stored("+grid=table1", *LATENT), stored("+grid=table2", *LATENT)
    rivals = {x.name("method"): x.method_label for x in table2 if x.name("method") != "delta"}
    yield rows[0]
    for annotation, label in labels_of(runs, "annotation").items():
        if annotation == "clean":
            continue
        best = ""
        if annotation in labels_of(table2, "annotation"):
            distance, name = min((mean(table2, annotation, x, "cw_fid"), x) for x in rivals)
            best = f"{distance:.0f} ({rivals[name]})".replace("*", r"\*")
        yield [
            label,
            *(f"{mean(runs, annotation, x, 'cw_fid'):.0f}" for x in TABLE_1_METHODS),
            best,
        ]


def stress(rows: list[Row]) -> Iterator[Row]:
    runs = stored("+grid=stress", *LATENT, f"methods={','.join(STRESS_METHODS)},edm")
    yield rows[0]
    for annotation, label in labels_of(runs, "annotation").items():
        if not annotation.endswith("clean"):
            own = f"{annotation}_clean"
            clean = own if own in labels_of(runs, "annotation") else "clean"
            cells = [*((annotation, method) for method in STRESS_METHODS), (clean, "edm")]
            yield [label, *(f"{mean(runs, *cell, 'cw_fid'):.0f}" for cell in cells)]


def teacher(rows: list[Row]) -> Iterator[Row]:
    def row_of(run: Run) -> tuple[str, str]:
        change = describe_overrides(run.changes_to("method")) or f"method={run.name('method')}"
        return change, run.display["annotation"]["label"]

    groups = grouped(stored("+grid=teacher", "seeds=0,1,2", folder="teacher"), row_of)
    means = {key: f"{fmean(x.metrics['cw_fid'] for x in runs):.0f}" for key, runs in groups.items()}
    yield rows[0]
    for (change, labels), score in means.items():
        if change != (whole := "method=delta_fast_probe"):
            yield [f"`{change}`", labels, score, means[whole, labels]]


def rendered(rows: list[Row]) -> Iterator[Row]:
    cells = "profile=latent", "render=true", "datasets=cifar10", "annotations=sym40,random,labels1"
    runs = stored("+grid=table1", *cells, folder="rendered")
    controls = runs[0].protocol["rendered_real"]["consistency"], runs[0].protocol["judge_accuracy"]
    yield rows[0]
    for annotation, label in labels_of(runs, "annotation").items():
        shares = [*(mean(runs, annotation, x, "consistency") for x in TABLE_1_METHODS), *controls]
        yield [label, *(f"{share:.0f}" for share in shares)]


def transformer(rows: list[Row]) -> Iterator[Row]:
    """These runs are of a folder, so they cannot be planned without it."""
    sources = {"renderer_dit": "Held-out images' features", "edm": "EDM's, with clean labels"}
    runs = {x.name("method"): x for x in read_runs(result_files(REFERENCE / "transformer"))}
    yield rows[0]
    for method, words in sources.items():
        copies = runs[method].protocol["memorisation"]["copies_percent"]
        yield [words, f"{runs[method].metrics['consistency']:.0f}", f"{copies:.0f}"]


def guidance(rows: list[Row]) -> Iterator[Row]:
    runs = stored("+grid=guidance", "profile=quick", "methods=delta", folder="sampling")
    yield [rows[0][0], *(f"{run.setting('evaluation.guidance'):g}" for run in runs)]
    metrics = {"consistency": "Consistency", "cw_fid": "CW-FD", "cw_coverage": "CW-Coverage"}
    for metric, heading in metrics.items():
        yield [heading, *(f"{run.metrics[metric]:.0f}" for run in runs)]


def cleaning(rows: list[Row]) -> Iterator[Row]:
    yield rows[0]
    for run in stored("+grid=table4", "profile=pretrained"):
        shares = (f"{run.metrics[metric]:.1f}" for metric in ("labels_before", "labels_after"))
        yield [f"`{run.setting('dataset.variant')}`", *shares]


def measured(part: str) -> pd.DataFrame:
    """Read the trials of scripts/measure_cleaning.py."""
    return pd.read_csv(REFERENCE / "cleaning" / f"{part}.csv")


def beside_datalab(shares: "pd.Series[float]") -> str:
    ours, theirs = ("-" if pd.isna(x) else f"{100 * x:.1f}" for x in shares[["ours", "datalab"]])
    return f"{ours} ({theirs})"


def findings(rows: list[Row]) -> Iterator[Row]:
    yield rows[0]
    trials = measured("labels").query("checked == 0 and noise != 'annotators'")
    for (name, noise), some in trials.groupby(["set", "noise"], sort=False):
        n = some.groupby("tool").sum(numeric_only=True)
        shares = [n.right_fixes / n.fixes, 1 - n.wrong_after / n.images]
        shares += [n.wrong_flagged / n.wrong, n.flagged / n.images]
        yield [f"{SETS[str(name)]}, {noise}", *map(beside_datalab, shares)]


def planted(rows: list[Row]) -> Iterator[Row]:
    yield rows[0]
    strays, copies = (measured(x).groupby(["set", "tool"]) for x in ("strays", "copies"))
    means = strays["strays"].mean(), strays["others"].mean(), copies["copies"].mean()
    for name, title in SETS.items():
        yield [title, *(beside_datalab(x.loc[name]) for x in means)]


def scale(rows: list[Row]) -> Iterator[Row]:
    yield rows[0]
    for x in measured("scale").to_dict("records"):
        sizes = (f"{x[key]:,}" for key in ("rows", "classes", "annotators"))
        yield [*sizes, f"{x['seconds'] / 60:.1f}", f"{x['peak_gb']:.1f}"]


def photos(rows: list[Row]) -> Iterator[Row]:
    weights = ["2", "4", "8"]
    yield [rows[0][0], *weights]
    for method in ("guided", "guided_naive"):
        sweep = "+grid=photos", f"methods={method}", f"method.guidance={','.join(weights)}"
        runs = stored(*sweep, folder="photos")
        yield [f"`{method}`", *(f"{run.metrics['consistency']:.0f}" for run in runs)]


def gpus(rows: list[Row]) -> Iterator[Row]:
    """Each report of `make gpu-report` in the folder `gpus` gives a row, for DELTA's step."""
    yield rows[0]
    if not (paths := sorted((REFERENCE / "gpus").glob("*.json"))):
        yield ["None yet", *[""] * (len(rows[0]) - 1)]
    for report in (json.loads(path.read_bytes()) for path in paths):
        timed, hardware = report.get("throughput", {}).get("delta", {}), report["hardware"]
        ran = {name: x for name, x in timed.items() if x["compiled"] == (name == "compiled")}
        speeds = [
            f"{ran[name]['images_per_second']:.3g}" if name in ran else "-"
            for name in ("plain", "eager", "compiled")
        ]
        counts = str(len(report.get("methods", ()))), str(len(report["failed"]))
        yield [hardware["gpu"] or hardware["cpu"], *counts, *speeds]


def defaults(rows: list[Row]) -> Iterator[Row]:
    """Fill in the second column. The first reads `KEY`, perhaps with of `METHOD` on `DATASET`."""
    yield rows[0]
    for setting, _, reason in rows[1:]:
        named = dict(re.findall(r"(^|of |on )`(.*?)`", setting))
        key, method, dataset = named[""], named.get("of ", "delta"), named.get("on ", "cifar10")
        argv = ["profile=small", f"dataset={dataset}", "annotation=sym40", f"method={method}"]
        cell, _site = plan_cell(parse_arguments(argv, "train", None))
        if (value := value_of(cell.settings(), key)) is None:
            raise SystemExit(f"{method} has no default for {key}")
        yield [setting, f"`{value if isinstance(value, str) else json.dumps(value)}`", reason]


FILLERS: dict[str, Callable[[list[Row]], Iterator[Row]]] = {
    function.__name__: function
    for function in (
        headline,
        distances,
        stress,
        teacher,
        rendered,
        transformer,
        guidance,
        cleaning,
        findings,
        planted,
        scale,
        photos,
        gpus,
        defaults,
    )
}


def filled(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        old = [[x.strip() for x in line.split("|")[1:-1]] for line in match[2].splitlines()]
        heading, *body = FILLERS[match[1]]([old[0], *old[2:]])
        rule = "|---|" + f"{old[1][-1]}|" * (len(heading) - 1)
        first, *others = (f"| {' | '.join(row)} |" for row in (heading, *body))
        return "\n".join([f"<!-- filled: {match[1]} -->", first, rule, *others, ""])

    return TABLE.sub(table, page)


if __name__ == "__main__":
    for path in (ROOT / name for name in PAGES):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
