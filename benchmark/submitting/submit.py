"""Submitting the cells of a plan that nobody is working on, and then its report."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.files import read_record, write_json
from benchmark.planning.cell import Cell
from benchmark.planning.plan import Plan
from benchmark.planning.settings import Site
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.jobs import SHARED_FOLDER, JobRecord, Jobs, Tag
from benchmark.runs.locks import holding, require_flock
from benchmark.runs.survey import folders_of, settled_jobs, survey
from benchmark.slurm.client import SlurmError
from benchmark.slurm.partitions import Partitions
from benchmark.slurm.queue import Job, cancel, delay
from benchmark.submitting.freeze import freeze
from benchmark.submitting.lanes import Lanes
from benchmark.submitting.resources import Resources, cell_resources, report_resources
from benchmark.submitting.sbatch import RefusedError, check_path, sbatch
from benchmark.submitting.tasks import CellTask, report_task
from benchmark.units import duration_text

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    submitted: list[Cell] = field(default_factory=list)
    left: list[Cell] = field(default_factory=list)  # because of `refusal`
    refusal: RefusedError | None = None
    report_refusal: RefusedError | None = None


@dataclass(frozen=True)
class _Reported:
    cells: list[str]  # evaluation ids


class Submitter:
    """Making one finds what SLURM would never start, and changes nothing."""

    def __init__(self, plan: Plan, cells: Sequence[Cell]) -> None:
        check_path(plan.site.results_dir)
        self._site, self._cells = _absolute(plan.site), cells
        self._shared = self._site.results_dir / SHARED_FOLDER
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
        """Frozen once, also when a submit limit spreads the submissions over days."""
        return freeze(self._cells, self._shared / "code")

    def submit(self, plan: Plan, wanted: Collection[Cell]) -> Outcome:
        """Looks again under the lock, since another sweep may have been quicker."""
        plan, outcome = replace(plan, site=self._site), Outcome()
        require_flock(self._shared / "trial.lock")
        with holding(self._shared / "submit.lock", "the submission of jobs"):
            jobs = settled_jobs(plan)
            folders = [RunFolder(self._site.results_dir, cell) for cell in wanted]
            idle = [one.folder for one in survey(folders, jobs) if one.needs_a_run]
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
        job, job_log = self._sbatch(
            CellTask(), arguments, tag, words, folder.jobs, resources, after
        )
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
        cancel(job for job in earlier if job not in wider)  # first: it frees a place in the queue
        words, resources = ["report", plan.name], self._report_resources
        job, _ = self._sbatch(report_task, (plan,), tag, words, folder, resources, after)
        write_json(folder / f"{job.id}.json", asdict(_Reported(ids)))
        for other in wider:
            with suppress(SlurmError):  # it has started meanwhile
                delay(other, [*after, job.id])
        print(f"Submitted job {job.id}: the report, once those have ended", flush=True)

    def _sbatch(
        self,
        task: Any,
        arguments: Sequence[Any],
        tag: Tag,
        words: Sequence[str],
        folder: Path,
        resources: Resources,
        after: Sequence[str],
    ) -> tuple[Job, Path]:
        name = tag.name([resources["name"], *words] if resources.get("name") else words)
        job_id, job_log = sbatch(
            task,
            arguments,
            name=name,
            folder=folder,
            resources=resources,
            code=self._code,
            after=after,
        )
        return Job(job_id, name, "PENDING", after=tuple(after)), job_log


def _absolute(site: Site) -> Site:
    values = {one.name: getattr(site, one.name) for one in fields(site)}
    paths: dict[str, Any] = {k: v.resolve() for k, v in values.items() if isinstance(v, Path)}
    return replace(site, **paths)
