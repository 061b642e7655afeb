"""Which SLURM job is which cell's. Its name says so, whatever became of its submitter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.planning.cell import Cell, settings_id
from benchmark.planning.plan import Plan
from benchmark.slurm.queue import Job

SHARED_FOLDER = ".slurm"  # in results_dir: the jobs' code, and the report jobs' logs
CELL, REPORT = "c", "r"


@dataclass(frozen=True)
class JobRecord:
    """Of a cell's latest submission. It may be missing, so a job is first sought by name."""

    id: str
    name: str
    log: str  # a file beside this record


@dataclass(frozen=True)
class Tag:
    """The end of a job's name. Jobs with one `place` write the same files."""

    kind: str
    results: str
    place: str
    content: str

    def name(self, words: Sequence[str]) -> str:
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", "-".join(words))[:80]
        return f"{readable}.{self.kind}{self.results}{self.place}{self.content}"


class Jobs:
    """Those of `queue` that write into `results_dir`."""

    def __init__(self, results_dir: Path, queue: Sequence[Job] = ()) -> None:
        self._results = settings_id(str(results_dir.resolve()))[:6]
        self._live: dict[tuple[str, str], list[tuple[Tag, Job]]] = defaultdict(list)
        self.ended = {job.id: job for job in queue if not job.is_live}
        self._by_id = {job.id: job for job in queue if job.is_live}
        pattern = re.compile(rf"\.([{CELL}{REPORT}])({self._results})(\w{{6}})(\w{{6}})$")
        for job in queue:
            if job.is_live and (match := pattern.search(job.name)):
                self.add(Tag(*match.groups()), job)

    def add(self, tag: Tag, job: Job) -> None:
        self._live[tag.kind, tag.place].append((tag, job))

    def cell_tag(self, cell: Cell) -> Tag:
        return Tag(CELL, self._results, cell.training_id[:6], cell.evaluation_id[:6])

    def report_tag(self, plan: Plan) -> Tag:
        place = settings_id([plan.name, str(plan.site.reports_dir.resolve())])
        content = settings_id(sorted(cell.evaluation_id for cell in plan.cells))
        return Tag(REPORT, self._results, place[:6], content[:6])

    def live(self, tag: Tag) -> Job | None:
        return next((job for one, job in self._at(tag) if one == tag), None)

    def recorded(self, record: JobRecord | None) -> Job | None:
        """Its name has another tag if it was submitted under another path to these results."""
        job = self._by_id.get(record.id) if record else None
        return job if record and job and job.name == record.name else None

    def sharing_files(self, tag: Tag) -> list[Job]:
        """With other evaluations of a cell's weights, or reports of a grid's other seeds."""
        return [job for _, job in self._at(tag)]

    def of_cells(self) -> list[Job]:
        return [job for pairs in self._live.values() for tag, job in pairs if tag.kind == CELL]

    def _at(self, tag: Tag) -> list[tuple[Tag, Job]]:
        return self._live.get((tag.kind, tag.place), [])
