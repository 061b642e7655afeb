"""Submitting the cells of a plan that nobody is working on, and then its report."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.config.cell import Cell
from benchmark.config.plan import Plan
from benchmark.config.site import Site
from benchmark.launch.slurm.code_snapshot import freeze
from benchmark.launch.slurm.job import CellTask, report_task
from benchmark.launch.slurm.resources import Partitions, Resources, cell_resources, report_resources
from benchmark.launch.slurm.sbatch import RefusedError, check_path, sbatch
from benchmark.runs import slurm_jobs
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.slurm_jobs import Job, JobRecord, Jobs, SlurmError, Tag
from benchmark.runs.status import folders_of, read_statuses, settled_jobs
from benchmark.support.files import file_lock, read_record, require_flock, write_json
from benchmark.support.terminal import duration_text

# Cancelling a job that waits frees the one behind it, so each names more than the one ahead.
MOST_AHEAD = 50


@dataclass
class _Lane:
    ids: list[str]
    load: float


class Lanes:
    """Chains of jobs that each wait for the one before, so that only `count` run at once.

    A load is a job's time, as a share of an ordinary job's.
    """

    def __init__(self, count: int | None, live: Sequence[Job]) -> None:
        ids = {job.id for job in live}
        followed = {earlier for job in live for earlier in job.after}
        tails = [job for job in live if job.id not in followed]
        chains = [[*(one for one in job.after if one in ids), job.id] for job in tails]
        chains = chains if count else []
        # An earlier sweep may have had more lanes. Nothing new starts until those have drained.
        self._surplus = [one for chain in chains[count or 0 :] for one in chain]
        heads = sum(ids.isdisjoint(job.after) for job in live)  # Two lanes may share a tail.
        chains = chains[:count] + [[] for _ in range((count or 0) - max(heads, len(chains)))]
        self._lanes = [_Lane(chain, len(chain)) for chain in chains]

    def ahead(self) -> list[str]:
        """List the jobs that the next one must wait for."""
        return [*self._surplus, *self._shortest().ids[-MOST_AHEAD:]] if self._lanes else []

    def join(self, job_id: str, load: float) -> None:
        if self._lanes:
            lane = self._shortest()
            lane.ids.append(job_id)
            lane.load += load

    def _shortest(self) -> _Lane:
        return min(self._lanes, key=lambda lane: lane.load)


@dataclass
class Outcome:
    submitted: list[Cell] = field(default_factory=list)
    left: list[Cell] = field(default_factory=list)  # `refusal` says why.
    refusal: RefusedError | None = None
    report_refusal: RefusedError | None = None


@dataclass(frozen=True)
class _Reported:
    cells: list[str]  # These are evaluation ids.


class Submitter:
    """Submits jobs. Making one changes nothing, and refuses what SLURM would never start."""

    def __init__(self, plan: Plan, cells: Sequence[Cell]) -> None:
        check_path(plan.site.results_dir)
        self._site, self._cells = _absolute(plan.site), cells
        self._shared = self._site.results_dir / slurm_jobs.SHARED_FOLDER
        partitions, estimator = Partitions.read(), Estimator(plan.site)
        self._report_resources = report_resources(plan.site, partitions)
        self._resources = {
            cell.evaluation_id: cell_resources(cell, plan.site, estimator(cell), partitions)
            for cell in cells
        }
        seconds = {c.evaluation_id: estimator(c).seconds(c.training.steps) for c in cells}
        known = [one for one in seconds.values() if one]
        self._loads = {k: one * len(known) / sum(known) if one else 1 for k, one in seconds.items()}

    @cached_property
    def _code(self) -> list[Path]:
        """The code is frozen once, also when a submit limit spreads the submissions over days."""
        return freeze(self._cells, self._shared / "code")

    def submit(self, plan: Plan, wanted: Collection[Cell]) -> Outcome:
        """Look at the states again under the lock, since another sweep may have been quicker."""
        plan, outcome = replace(plan, site=self._site), Outcome()
        require_flock(self._shared / "trial.lock")
        with file_lock(self._shared / "submit.lock", "the submission of jobs"):
            jobs = settled_jobs(plan)
            folders = [RunFolder(self._site.results_dir, cell) for cell in wanted]
            idle = [one.folder for one in read_statuses(folders, jobs) if one.needs_a_run]
            lanes = Lanes(self._site.max_jobs, jobs.of_cells())
            for index, folder in enumerate(idle):
                try:
                    self._submit_cell(folder, jobs, lanes)
                except RefusedError as error:
                    outcome.left, outcome.refusal = [one.cell for one in idle[index:]], error
                    break
                outcome.submitted.append(folder.cell)
            try:
                if plan.writes_report:
                    self._submit_report(plan, jobs)
            except RefusedError as error:
                outcome.report_refusal = error
        return outcome

    def _submit_cell(self, folder: RunFolder, jobs: Jobs, lanes: Lanes) -> None:
        cell, tag = folder.cell, jobs.cell_tag(folder.cell)
        resources = self._resources[cell.evaluation_id]
        words = [cell.method.name, cell.annotation.name, cell.dataset.name, f"s{cell.seed}"]
        # Behind another evaluation of these weights, it would hold a GPU while it waited.
        after = [*lanes.ahead(), *(job.id for job in jobs.sharing_files(tag))]
        arguments = (cell, self._site, resources["signal_delay_s"])
        name = _job_name(tag, words, resources)
        task = CellTask()  # type: ignore[no-untyped-call]
        job, job_log = sbatch(task, arguments, name, folder.jobs, resources, after, self._code)
        write_json(folder.last_job, asdict(JobRecord(job.id, job.name, job_log.name)))
        jobs.add(tag, job)
        lanes.join(job.id, self._loads[cell.evaluation_id])
        limit = duration_text(60 * resources["timeout_min"])
        print(f"Submitted job {job.id}: {cell.title} (time limit {limit})", flush=True)

    def _submit_report(self, plan: Plan, jobs: Jobs) -> None:
        """An earlier report of these files gives way if this one has all its cells.

        If not, it waits for this one, so that a retry of one method does not replace the table.
        """
        tag, folder = jobs.report_tag(plan), self._shared / "reports"
        live = [(one, jobs.live(jobs.cell_tag(one.cell))) for one in folders_of(plan)]
        after, present = [job.id for one, job in live if job and not one.result()], jobs.live(tag)
        if not after or (present and set(after) <= set(present.after)):
            return
        ids = [cell.evaluation_id for cell in plan.cells]
        earlier = [job for job in jobs.sharing_files(tag) if job.is_waiting]
        records = {job: read_record(_Reported, folder / f"{job.id}.json") for job in earlier}
        wider = [job for job, one in records.items() if one and not set(one.cells) <= set(ids)]
        slurm_jobs.cancel(set(earlier) - set(wider))  # This frees a place in the queue.
        name = _job_name(tag, ["report", plan.name], resources := self._report_resources)
        job, _ = sbatch(report_task, (plan,), name, folder, resources, after, self._code)
        write_json(folder / f"{job.id}.json", asdict(_Reported(ids)))
        for other in wider:
            with suppress(SlurmError):  # It may have started meanwhile.
                slurm_jobs.delay(other, [*after, job.id])
        print(f"Submitted job {job.id}: the report, once those have ended", flush=True)


def _job_name(tag: Tag, words: Sequence[str], resources: Resources) -> str:
    return tag.name([resources["name"], *words] if resources.get("name") else words)


def _absolute(site: Site) -> Site:
    values = {one.name: getattr(site, one.name) for one in fields(site)}
    paths: dict[str, Any] = {k: v.resolve() for k, v in values.items() if isinstance(v, Path)}
    return replace(site, **paths)
