"""Each cell's state, from its files and, for those that were submitted, from SLURM's queue."""

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from benchmark.files import read_record
from benchmark.planning.plan import Plan
from benchmark.runs.endings import explain_endings
from benchmark.runs.folder import RunFolder
from benchmark.runs.jobs import JobRecord, Jobs
from benchmark.runs.locks import queued_ids
from benchmark.slurm.client import is_installed
from benchmark.slurm.queue import Job, read_queue

log = logging.getLogger(__name__)

UNDER_WAY = ("queued", "running")
SETTLING_SECONDS = 120


@dataclass(frozen=True)
class Standing:
    folder: RunFolder
    state: str
    job: Job | None = None  # while it is live
    job_id: str | None = None  # of that, or of the one whose ending is the reason
    reason: str | None = None  # why it failed or was interrupted
    ended_as: str | None = None  # SLURM's word

    @property
    def needs_a_run(self) -> bool:
        return self.state not in ("done", *UNDER_WAY)


def folders_of(plan: Plan) -> list[RunFolder]:
    return [RunFolder(plan.site.results_dir, cell) for cell in plan.cells]


def settled_jobs(plan: Plan) -> Jobs:
    """Waits out COMPLETING, in which a cancelled job and a requeued one look the same."""
    deadline, told = time.monotonic() + SETTLING_SECONDS, False
    while True:
        jobs = Jobs(plan.site.results_dir, read_queue())
        live = [(one, jobs.live(jobs.cell_tag(one.cell))) for one in folders_of(plan)]
        ending = any(job and job.state == "COMPLETING" and not one.result() for one, job in live)
        if not ending or time.monotonic() > deadline:
            return jobs
        if not told:
            log.info("Waiting for SLURM to clear the jobs that are ending.")
            told = True
        time.sleep(2)


def survey(folders: Sequence[RunFolder], jobs: Jobs | None = None) -> list[Standing]:
    """Without `jobs`, SLURM is asked only if an unfinished cell was ever submitted.

    The queue is read before the files that count. The other way round, a job that finished in
    between would be in neither.
    """
    if not folders:
        return []
    results_dir = folders[0].path.parent
    if jobs is None:
        submitted = any(folder.last_job.exists() and not folder.result() for folder in folders)
        jobs = Jobs(results_dir, read_queue() if submitted and is_installed() else ())
    announced = queued_ids(results_dir)
    standings = [_standing(folder, jobs, announced) for folder in folders]
    stopped = [one.folder for one in standings if one.needs_a_run]
    endings = explain_endings(stopped, jobs)
    for index, one in enumerate(standings):
        if ended := endings.get(one.folder.cell.evaluation_id):
            standings[index] = Standing(
                one.folder, ended.state, None, ended.job_id, ended.reason, ended.job_state
            )
    return standings


def _standing(folder: RunFolder, jobs: Jobs, announced: Collection[str]) -> Standing:
    tag = jobs.cell_tag(folder.cell)
    job = jobs.live(tag) or jobs.recorded(read_record(JobRecord, folder.last_job))
    if job and not folder.result():
        return Standing(folder, "queued" if job.is_waiting else "running", job, job.id)
    state = folder.state(announced)
    if state == "running" and any(not job.is_waiting for job in jobs.sharing_files(tag)):
        state = "missing"  # the lock is held for another evaluation of these weights
    return Standing(folder, state, reason=folder.failure() if state == "failed" else None)
