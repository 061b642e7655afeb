"""max_jobs with nobody watching: jobs wait in that many lanes, each `afterany` those ahead."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.slurm.queue import Job

# Cancelling a job that waits frees the one behind it, so each names more than the one ahead.
MOST_AHEAD = 50


@dataclass
class _Lane:
    ids: list[str]
    load: float


class Lanes:
    """A load is a job's time, as a share of an ordinary job's."""

    def __init__(self, count: int | None, live: Sequence[Job]) -> None:
        ids = {job.id for job in live}
        followed = {earlier for job in live for earlier in job.after}
        tails = [job for job in live if job.id not in followed]
        chains = [[*(one for one in job.after if one in ids), job.id] for job in tails]
        chains = chains if count else []
        # An earlier sweep may have had more lanes. Nothing new starts until those have drained.
        self._surplus = [one for chain in chains[count or 0 :] for one in chain]
        heads = sum(ids.isdisjoint(job.after) for job in live)  # more, where two lanes have met
        chains = chains[:count] + [[] for _ in range((count or 0) - max(heads, len(chains)))]
        self._lanes = [_Lane(chain, len(chain)) for chain in chains]

    def ahead(self) -> list[str]:
        """The jobs that the next one must wait for."""
        return [*self._surplus, *self._shortest().ids[-MOST_AHEAD:]] if self._lanes else []

    def join(self, job_id: str, load: float) -> None:
        if self._lanes:
            lane = self._shortest()
            lane.ids.append(job_id)
            lane.load += load

    def _shortest(self) -> _Lane:
        return min(self._lanes, key=lambda lane: lane.load)
