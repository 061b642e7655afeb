"""Each cell's status, from its files and from SLURM, and why a job ended with no result."""

import json
import logging
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmark.config.plan import Plan
from benchmark.errors import LOST_RANK
from benchmark.runs import slurm_jobs
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import read_progress
from benchmark.runs.slurm_jobs import Job, JobRecord, Jobs, SlurmError
from benchmark.support.files import file_lock, is_held, last_lines, read_record, write_json

log = logging.getLogger(__name__)

UNDER_WAY = ("queued", "running")
SETTLING_SECONDS = 120
QUEUES = ".queues"  # This folder of results_dir lists what each local sweep has yet to run.

_MEANINGS = {
    "CANCELLED": ("interrupted", "was cancelled"),
    "TIMEOUT": ("interrupted", "reached its time limit"),
    "PREEMPTED": ("interrupted", "was pre-empted and not requeued"),
    "NODE_FAIL": ("interrupted", "lost its node"),
    "OUT_OF_MEMORY": ("failed", "ran out of memory. Raise hydra.launcher.mem_gb"),
    "COMPLETED": ("failed", "ended, but its result is not here. Is results_dir shared?"),
}
# What SLURM writes into the job's log, for sites without sacct. The first that is found counts.
_TRACES = {
    "OUT_OF_MEMORY": r"oom.kill|Out Of Memory|Exceeded job memory",
    "TIMEOUT": r"DUE TO TIME LIMIT",
    "PREEMPTED": r"DUE TO PREEMPTION",
    "NODE_FAIL": r"DUE TO NODE FAILURE",
    "CANCELLED": r"CANCELLED AT",
}
_SIGNALLED = r"srun: error: .*: tasks? [\d,-]+: (?!Exited)"
_START = "Starting with JobEnvironment"  # submitit writes this first in each run of a requeued job.


@dataclass(frozen=True)
class CellStatus:
    folder: RunFolder
    state: str
    job: Job | None = None  # This is set while the job is live.
    job_id: str | None = None  # This names the live job, or else the last one.
    reason: str | None = None  # This says why the cell failed or was interrupted.
    ended_as: str | None = None  # This is SLURM's word for the ending.

    @property
    def needs_a_run(self) -> bool:
        return self.state not in ("done", *UNDER_WAY)


def folders_of(plan: Plan) -> list[RunFolder]:
    return [RunFolder(plan.site.results_dir, cell) for cell in plan.cells]


def settled_jobs(plan: Plan) -> Jobs:
    """Wait until no job is COMPLETING, in which a cancelled and a requeued one look the same."""
    deadline, announced = time.monotonic() + SETTLING_SECONDS, False
    while True:
        jobs = Jobs(plan.site.results_dir, slurm_jobs.read_queue())
        live = [(one, jobs.live(jobs.cell_tag(one.cell))) for one in folders_of(plan)]
        ending = any(job and job.state == "COMPLETING" and not one.result() for one, job in live)
        if not ending or time.monotonic() > deadline:
            return jobs
        if not announced:
            log.info("Waiting for SLURM to clear the jobs that are ending.")
            announced = True
        time.sleep(2)


def read_statuses(folders: Sequence[RunFolder], jobs: Jobs | None = None) -> list[CellStatus]:
    """Without `jobs`, SLURM is asked only if an unfinished cell was ever submitted.

    The queue is read before the files that count. The other way round, a job that finished in
    between would be in neither.
    """
    if not folders:
        return []
    results_dir = folders[0].path.parent
    if jobs is None:
        submitted = any(folder.last_job.exists() and not folder.result() for folder in folders)
        asked = submitted and slurm_jobs.is_installed()
        jobs = Jobs(results_dir, slurm_jobs.read_queue() if asked else ())
    announced = queued_ids(results_dir)
    statuses = [_status(folder, jobs, announced) for folder in folders]
    endings = _endings([one.folder for one in statuses if one.needs_a_run], jobs)
    return [endings.get(one.folder, one) for one in statuses]


def read_statuses_anyhow(folders: Sequence[RunFolder]) -> list[CellStatus]:
    """A report goes on where SLURM cannot be asked, since the files give every number."""
    try:
        return read_statuses(folders)
    except SlurmError:
        return read_statuses(folders, Jobs(folders[0].path.parent))


def _status(folder: RunFolder, jobs: Jobs, announced: Collection[str]) -> CellStatus:
    tag = jobs.cell_tag(folder.cell)
    job = jobs.live(tag) or jobs.recorded(read_record(JobRecord, folder.last_job))
    if job and not folder.result():
        return CellStatus(folder, "queued" if job.is_waiting else "running", job, job.id)
    state = folder.state(announced)
    if state == "running" and any(not job.is_waiting for job in jobs.sharing_files(tag)):
        state = "missing"  # The lock is held for another evaluation of these weights.
    return CellStatus(folder, state, reason=folder.failure() if state == "failed" else None)


def _endings(folders: Sequence[RunFolder], jobs: Jobs) -> dict[RunFolder, CellStatus]:
    """Explain how each cell ended whose last attempt was a job."""
    records = [(folder, record) for folder in folders if (record := _last_attempt(folder))]
    forgotten = [record.id for _, record in records if record.id not in jobs.ended]
    known = [*slurm_jobs.accounted(forgotten), *jobs.ended.values()]
    # SLURM reuses ids, so the name must match too.
    states = {(job.id, job.name): job.state for job in known if not job.is_live}
    endings = {}
    for folder, record in records:
        log = folder.jobs / record.log
        job_state = states.get((record.id, record.name))
        state, what = describe_ending(job_state, last_lines(log, most_bytes=65_536))
        see = f" (log: {log})" if state == "failed" and log.exists() else ""
        reason = f"job {record.id} {what}{see}"
        # A traceback says more than SLURM can, unless it only tells that a rank has gone.
        if _since_submission(folder.error, folder) and folder.failure() != LOST_RANK:
            state, reason = "failed", folder.failure() or reason
        endings[folder] = CellStatus(folder, state, None, record.id, reason, job_state)
    return endings


def describe_ending(job_state: str | None, log_lines: Sequence[str]) -> tuple[str, str]:
    """Return the cell's state and the reason, from the job's state and its log."""
    last_run = "\n".join(log_lines).rpartition(_START)[2].strip()
    traced = next((name for name, trace in _TRACES.items() if re.search(trace, last_run)), None)
    if traced == "OUT_OF_MEMORY":  # Some sites record this as CANCELLED or FAILED.
        return _MEANINGS[traced]
    if meaning := _MEANINGS.get(job_state or traced or ""):
        return meaning
    errors = [line for line in last_run.splitlines() if re.search("error|not found", line, re.I)]
    if errors:
        telling = [line for line in errors if "Exited with exit code" not in line] or errors
        # A rank that outlives a killed one may print its own error later.
        telling = [line for line in telling if re.search(_SIGNALLED, line)] or telling
        return "failed", f"failed: {' '.join(telling[-1].split())}"
    if job_state is None:
        return "interrupted", "has left the queue" + ("" if log_lines else " without starting")
    unseen = "" if log_lines else " and left no log. Can the nodes write to results_dir?"
    return "failed", f"ended as {job_state}{unseen}"


def _last_attempt(folder: RunFolder) -> JobRecord | None:
    if (record := read_record(JobRecord, folder.last_job)) is None:
        return None
    progress = read_progress(folder.progress)
    elsewhere = progress and progress.job_id != record.id
    return None if elsewhere and _since_submission(folder.progress, folder) else record


def _since_submission(path: Path, folder: RunFolder) -> bool:
    try:
        return path.stat().st_mtime >= folder.last_job.stat().st_mtime
    except OSError:
        return False


@contextmanager
def announcing_queue(results_dir: Path, evaluation_ids: Iterable[str]) -> Iterator[None]:
    """Let `queued_ids` in other processes see which cells this sweep is going to run."""
    for earlier in (results_dir / QUEUES).glob("*.json"):
        if not is_held(earlier.with_suffix(".lock")):  # Its sweep was killed.
            _remove_queue(earlier)
    listing = results_dir / QUEUES / f"{uuid.uuid4().hex}.json"
    try:
        with file_lock(listing.with_suffix(".lock"), "the queue"):
            write_json(listing, list(evaluation_ids))
            yield
    finally:
        _remove_queue(listing)


def _remove_queue(listing: Path) -> None:
    for path in (listing, listing.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


def queued_ids(results_dir: Path) -> set[str]:
    ids: set[str] = set()
    for listing in (results_dir / QUEUES).glob("*.json"):
        if is_held(listing.with_suffix(".lock")):
            with suppress(FileNotFoundError):  # That sweep has just ended.
                ids.update(json.loads(listing.read_bytes()))
    return ids
