"""Asking SLURM for the user's jobs, and telling which job is which cell's."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.config.cell import Cell, settings_id
from benchmark.config.plan import Plan
from benchmark.errors import UserError

TIMEOUT_SECONDS = 120
PING_SECONDS = 20
# Each of these would filter a listing, and so hide a job, or send the question to another cluster.
_MISLEADING = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")

ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "OUT_OF_MEMORY"}
    | {"NODE_FAIL", "BOOT_FAIL", "DEADLINE", "REVOKED"}
)
WAITING = frozenset({"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"})
SACCT_SECONDS = 3  # sacct only adds a reason, which is not worth a wait.
IDS_A_CALL = 1000

SHARED_FOLDER = ".slurm"  # This folder of results_dir has the jobs' code and the reports' logs.
CELL, REPORT = "c", "r"


class SlurmError(UserError):
    """A command of SLURM's is missing, or has failed."""


def call(command: str, *arguments: str, timeout_seconds: float = TIMEOUT_SECONDS) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_MISLEADING)}
    try:
        ended = subprocess.run(
            [command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=timeout_seconds,
        )
    except FileNotFoundError as error:
        raise SlurmError(
            f"SLURM's {command} is not on PATH.\nRun this on a login node, or with site=local."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise _failed(command, f"no answer in {timeout_seconds} s") from error
    if ended.returncode:
        raise _failed(command, " ".join(ended.stderr.split()) or f"status {ended.returncode}")
    return ended.stdout


def _failed(command: str, why: str) -> SlurmError:
    return SlurmError(
        f"{command} failed ({why}).\nJobs that are queued go on. Try again when SLURM answers."
    )


def is_installed() -> bool:
    return shutil.which("squeue") is not None


def controller_answers() -> bool:
    try:
        return " UP" in call("scontrol", "ping", timeout_seconds=PING_SECONDS)
    except SlurmError:
        return False


def own_job_id() -> str | None:
    """Return the id of the allocation that this process runs in, if there is one."""
    return os.environ.get("SLURM_JOB_ID")


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    state: str
    reason: str = ""  # This says why it waits.
    after: tuple[str, ...] = ()  # It still waits for these jobs.

    @property
    def is_live(self) -> bool:
        """A state that we do not know counts as live: the other mistake would submit it twice."""
        return self.state not in ENDED

    @property
    def is_waiting(self) -> bool:
        return self.state in WAITING


def read_queue() -> list[Job]:
    """List the jobs, with those that have just ended. A failure never passes for an empty queue."""
    listing = call("squeue", "--me", "--all", "--states=all", "-h", "--format=%i|%T|%r|%E|%j")
    return parse_queue(listing)


def parse_queue(listing: str) -> list[Job]:
    """The name comes last, since another program's may hold anything."""
    jobs = []
    for line in listing.splitlines():
        if len(parts := line.split("|", 4)) == 5:
            job_id, state, reason, dependency, name = (part.strip() for part in parts)
            after = tuple(re.findall(r"(?<=:)\d+", dependency))
            jobs.append(Job(job_id, name, state, "" if reason == "None" else reason, after))
    return jobs


def accounted(ids: Sequence[str]) -> list[Job]:
    """Look up jobs that squeue has forgotten, as far as the site keeps accounts."""
    jobs = []
    for chunk in _chunks(ids):
        options = ("-X", "-n", "-P", "--format=JobID,State,JobName", f"--jobs={','.join(chunk)}")
        try:
            listing = call("sacct", *options, timeout_seconds=SACCT_SECONDS)
        except SlurmError:
            break
        for line in listing.splitlines():
            if len(parts := line.split("|", 2)) == 3:
                state = parts[1].partition(" ")[0]  # It may be "CANCELLED by 1000".
                jobs.append(Job(parts[0], parts[2], state))
    return jobs


def cancel(jobs: Iterable[Job]) -> None:
    """Cancel the newest waiting jobs first, or each would start as the one before it went."""
    ordered = sorted(jobs, key=lambda job: (job.is_waiting, len(job.id), job.id), reverse=True)
    for chunk in _chunks([job.id for job in ordered]):
        call("scancel", "--quiet", *chunk)


def delay(job: Job, ids: Sequence[str]) -> None:
    """Make a waiting job wait for these as well."""
    after = ":".join(dict.fromkeys([*job.after, *ids]))
    call("scontrol", "update", f"JobId={job.id}", f"Dependency=afterany:{after}")


def _chunks(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + IDS_A_CALL] for start in range(0, len(ids), IDS_A_CALL)]


@dataclass(frozen=True)
class JobRecord:
    """A cell's latest submission may have left no record, so jobs are first sought by name."""

    id: str
    name: str
    log: str  # This names a file beside the record.


@dataclass(frozen=True)
class Tag:
    """A tag ends a job's name. Jobs with the same `place` write the same files."""

    kind: str
    results: str
    place: str
    content: str

    def name(self, words: Sequence[str]) -> str:
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", "-".join(words))[:80]
        return f"{readable}.{self.kind}{self.results}{self.place}{self.content}"


class Jobs:
    """These are the jobs of `queue` that write into `results_dir`."""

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
        return next((job for one, job in self._live[tag.kind, tag.place] if one == tag), None)

    def recorded(self, record: JobRecord | None) -> Job | None:
        """Find a job by its id. Its tag differs if it was given another path to these results."""
        job = self._by_id.get(record.id) if record else None
        return job if record and job and job.name == record.name else None

    def sharing_files(self, tag: Tag) -> list[Job]:
        """Find the jobs that evaluate the same weights, or that report on the same grid."""
        return [job for _, job in self._live[tag.kind, tag.place]]

    def of_cells(self) -> list[Job]:
        return [job for pairs in self._live.values() for tag, job in pairs if tag.kind == CELL]
