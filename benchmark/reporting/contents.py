"""What the reviewer's report holds, whether as a page or as a PDF."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmark.planning.plan import PAPER_DATASETS
from benchmark.reporting.figures import Picture
from benchmark.reporting.gathering import Gathered, command
from benchmark.reporting.layout import STATE_STYLES, Block, Field, Layout, plain
from benchmark.reporting.results import Run

TITLE = "The DELTA paper's tables, figures and claims, beside our runs"


@dataclass(frozen=True)
class Section:
    name: str  # its anchor
    title: str
    gathered: Gathered | None = None
    layouts: list[Layout] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def commands(self) -> list[str]:
        return list(map(command, self.gathered.fills)) if self.gathered else []


def scale_note(runs: Sequence[Run], papers_cells: Sequence[Run]) -> str:
    done = [x for x in papers_cells if x.state == "done" and not x.changes]
    alike = [x for x in done if (x.profile, x.extractor) == ("paper", "inception")]
    at_scale = len({x.id_without() for x in alike if x.name("dataset") in PAPER_DATASETS})
    profiles = " and ".join(sorted({run.profile for run in runs}))
    said = f"This report is computed from {len(runs):,} result files, of profile {profiles}."
    if not at_scale:
        return f"{said} None repeats the paper's experiment, so none can confirm its numbers."
    return f"{said} {at_scale:,} of them repeat the paper's experiment."


def inventory(sections: Sequence[Section]) -> Layout:
    counted = [(section.title, section.gathered.states) for section in sections if section.gathered]
    states = [state for state in reversed(STATE_STYLES) if any(n[state] for _, n in counted)]
    lines = [
        plain(title, str(n["done"]))
        + [Field(str(n[x]), style=STATE_STYLES[x]) if n[x] else Field() for x in states]
        for title, n in counted
    ]
    headings = plain("", "Done", *map(str.capitalize, states))
    caption = (
        "A cell is one dataset, annotation, method and seed; tables share some. It is due at each "
        "seed that its neighbours in the table have. For results in another folder, add its "
        "results_dir to the commands below."
    )
    return Layout("Cells", "", caption, 1, [Block([headings], lines)])
