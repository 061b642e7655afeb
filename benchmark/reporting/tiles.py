"""Which evaluation a picture's tiles come from, and what they are.

A sample of features is no image. Its tile is the nearest photograph, or an image that a frozen
generator drew for it in a second evaluation of the same training.
"""

from collections.abc import Sequence

from benchmark.config.hub import TRAINED_ON
from benchmark.reporting.results import Run
from benchmark.reporting.table import Group, Row, Table
from benchmark.runs.folder import samples_beside

NEAREST = {"nearest": "held-out", "nearest_training": "training"}
FRAMED = "Framed: the judge sees another class than the one requested."


def has_tiles(run: Run | None) -> bool:
    return bool(run and run.path and run.sample_grid and samples_beside(run.path).exists())


def pictured(group: Group) -> list[tuple[Row, Run]]:
    """Each row's first seed that has tiles. Drawn ones are preferred, if no row is lost."""

    def firsts(drawn: bool) -> list[tuple[Row, Run]]:
        each = [(row, [x.drawn if drawn else x for x in row.done]) for row in group.rows]
        return [(row, run) for row, runs in each if (run := next(filter(has_tiles, runs), None))]

    return max(firsts(drawn=True), firsts(drawn=False), key=len)


def _shows(run: Run) -> str | None:
    return (run.sample_grid or {}).get("shows")


def tile_label(run: Run) -> str:
    """Drawn images have a judge of their own, whose verdict is not the table's consistency."""
    if _shows(run) == "drawn":
        judged = run.protocol["pictures"]
        return f"{judged['consistency']:.0f}% consistent\nof {judged['images']} drawn images"
    share = run.metrics.get("consistency")
    said = "not judged" if share is None else f"{share:.0f}% consistent"
    return f"{said}\nnearest photographs" if _shows(run) in NEAREST else said


def _runs_in(table: Table) -> list[Run]:
    return [run for group in table.groups for _, run in pictured(group)]


def legend(table: Table) -> list[str]:
    """For the picture itself, which may be shown without its caption."""
    return [*(_what_tiles_are(_runs_in(table)) or ["The first samples drawn."]), FRAMED]


def about_tiles(table: Table) -> list[str]:
    """For a caption. Samples of pixels need no explaining."""
    runs = _runs_in(table)
    if not (said := _what_tiles_are(runs)):
        return []
    if any(_shows(run) in NEAREST for run in runs):
        said.append("A photograph's frame and percentage judge the sample, not the photograph.")
    for run in runs:
        said += _about_drawing(run) if _shows(run) == "drawn" else []
    encoder = f"The methods saw and sampled features of the pretrained {runs[0].encoder}."
    return [encoder, *dict.fromkeys(said)]


def _what_tiles_are(runs: Sequence[Run]) -> list[str]:
    kinds = {_shows(run): run for run in runs}
    said = []
    for kind, run in kinds.items():
        if kind == "drawn":
            said.append(
                f"{'Drawn tiles' if len(kinds) > 1 else 'Tiles'} are generated images: the frozen "
                f"{run.protocol['pictures']['generator']} drew each from a feature vector that "
                "the method sampled."
            )
        elif kind in NEAREST:
            said.append(
                f"{'Photographs' if len(kinds) > 1 else 'Tiles'} are not generated: each is the "
                f"{NEAREST[kind]} photograph nearest to a feature vector that the method sampled."
            )
    return said


def _about_drawing(run: Run) -> list[str]:
    how, said = run.protocol["pictures"], []
    if seen := TRAINED_ON.get(how["generator"]):
        said.append(f"That generator has seen {seen}'s training images, without labels.")
    accuracy = how.get("judge_accuracy")
    tested = "untested" if accuracy is None else f"{accuracy:.1f}% accurate"
    return [
        *said,
        f"Drawn images are judged on the features of {how['judge']}, by a classifier that is "
        f"{tested} on real images.",
    ]
