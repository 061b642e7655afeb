"""A caption for a paper: only what a reader needs to trust the numbers that the table shows."""

from collections.abc import Sequence

from benchmark.reporting.captions import has_mixed_scorers, unusual_sampling
from benchmark.reporting.columns import OF_SAMPLES
from benchmark.reporting.fitting import Fit
from benchmark.reporting.latex_escapes import spelt_out
from benchmark.reporting.layout import COUNT, Field
from benchmark.reporting.paper_numbers import is_comparable, quotes
from benchmark.reporting.results import Run, brief_overrides
from benchmark.reporting.spaces import copies, image_counts
from benchmark.reporting.table import Table, shared_changes

MOST_WORDS = 50
LONGEST_WORD = 36  # characters; a longer one would stick out of a column


def short_caption(
    title: str, tables: Sequence[Table], fit: Fit, seeds: int, paper: int | None
) -> str:
    runs = [run for table in tables for row in table.rows for run in row.runs]
    metrics = {metric.name for table in tables for metric in table.metrics}
    blocks = fit.layout.blocks
    fields = [one for block in blocks for line in block.headings + block.lines for one in line]
    rest = [*_space(tables, metrics), *_measurement(runs, metrics), _seeds(fields, seeds)]
    rest += [_quoted(runs, paper)] if any(one.style == "quoted" for one in fields) else []
    rest += ["*Given side information."] if any(run.side_information for run in runs) else []
    rest += ["†Pretrained weights; ranked apart."] if any(run.pretrained for run in runs) else []
    rest += ["Some rows are omitted."] if fit.cut_short else []
    captions = [" ".join([x, *rest]) for x in _openings(title, tables, fields)]
    return next(filter(_is_short, captions), captions[-1])


def _is_short(caption: str) -> bool:
    words = spelt_out(caption).split()
    return len(words) <= MOST_WORDS and max(map(len, words)) <= LONGEST_WORD


def _openings(title: str, tables: Sequence[Table], fields: Sequence[Field]) -> list[str]:
    """What was run, at ever less length. Users' names and settings can be of any length."""
    runs = [row.runs[0] for table in tables for row in table.rows]
    named = _subject(tables, {one.text for one in fields})
    brief = f"{len(tables)} datasets" if tables[1:] else _clipped(tables[0].dataset, 2)
    changes = [brief_overrides(shared_changes(runs[0]))]
    changes += ["see brackets"] if any(run.is_variant for run in runs) else []
    full = vague = f"profile {_clipped(runs[0].profile, 1)}"
    if any(changes):
        vague += ", with changed settings"
        full = f"{vague} ({'; '.join(filter(None, changes))})"
    subjects = f"{title}: {named}", f"{title}: {brief}", brief
    return [f"{subject}, {how}." for how in (full, vague) for subject in subjects]


def _subject(tables: Sequence[Table], shown: set[str]) -> str:
    """The datasets, and a sole method or annotation for which the table has no heading."""
    methods = {row.label for table in tables for row in table.rows}
    labels = {group.label for table in tables for group in table.groups}
    subject = ", ".join(table.dataset for table in tables)
    if len(methods) == 1 and not methods & shown:
        subject = f"{methods.pop()} on {subject}"
    return f"{subject} ({labels.pop()})" if len(labels) == 1 and not labels & shown else subject


def _clipped(text: str, words: int) -> str:
    text = spelt_out(text)
    kept = " ".join(word[: LONGEST_WORD - 3] for word in text.split()[:words])
    return kept if kept == text else f"{kept}…"


def _space(tables: Sequence[Table], metrics: set[str]) -> list[str]:
    each = [[run for row in table.rows for run in row.runs] for table in tables]
    runs, said = [run for of_table in each for run in of_table], []
    if runs[0].space:
        scored = " and scored" if OF_SAMPLES & metrics else ""
        said.append(f"Trained{scored} in pretrained {_clipped(runs[0].features, 1)} features.")
    if counts := [f"{x[0]:,}+{x[1]:,}" for x in map(image_counts, each) if x]:
        listed = counts if len(set(counts)) > 1 else counts[:1]
        said.append(f"Training+test images: {'; '.join(listed)}.")
    if views := [x for key in ("view", "strong_view") if (x := copies(runs, key))]:
        said.append(f"Classifiers' views: cached {' and '.join(views)} copies.")
    if any(row.control == "gaussian" for table in tables for row in table.controls):
        said.append("Gaussian: one a class, on true labels.")
    return said


def _measurement(runs: Sequence[Run], metrics: set[str]) -> list[str]:
    if "minutes" in metrics:
        hardware = " or ".join(sorted({run.hardware for run in runs if run.hardware}))
        return [f"Timed on {_clipped(hardware, 5)}."] if hardware else []
    if not OF_SAMPLES & metrics:
        return []
    name = _clipped(runs[0].extractor, 1)
    features = "Inception features" if name == "inception" else f"{name} features, not Inception's"
    said = [f"Drawn with {how}." for how in unusual_sampling(runs[0])]
    said += [] if runs[0].space else [f"Scored with {features}."]
    return [*said, *(["Warning: scorers' weights differ."] if has_mixed_scorers(runs) else [])]


def _seeds(fields: Sequence[Field], seeds: int) -> str:
    if not seeds:
        return "No run has finished."
    spreads = any("±" in one.note and one.style != "quoted" for one in fields)
    counts = any(one.text == COUNT.heading or "n=" in one.note for one in fields)
    said = f"Means{' (±SD)' if spreads else ''} over "
    if counts:
        said += f"n seeds ({seeds} unless shown)"
    else:
        said = f"{said}{seeds} seeds" if seeds > 1 else "One seed"
    bold = "; best in bold" if any(one.style == "best" for one in fields) else ""
    return f"{said}{bold}."


def _quoted(runs: Sequence[Run], paper: int | None) -> str:
    pairs = [(run, quote) for run in runs for quote in quotes(paper, run).values()]
    if all(is_comparable(*pair) for pair in pairs):
        return "Quoted rows are the DELTA paper's."
    return "Quoted rows are the DELTA paper's, not comparable."
