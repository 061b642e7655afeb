"""The user's jobs, as squeue and sacct list them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmark.slurm.client import SlurmError, call

ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "OUT_OF_MEMORY"}
    | {"NODE_FAIL", "BOOT_FAIL", "DEADLINE", "REVOKED"}
)
WAITING = frozenset({"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"})
SACCT_SECONDS = 3  # it only adds a reason, which is not worth a wait
IDS_A_CALL = 1000


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    state: str
    reason: str = ""  # why it waits
    after: tuple[str, ...] = ()  # the jobs that it still waits for

    @property
    def is_live(self) -> bool:
        """A state that we do not know counts as live: the other mistake would submit it twice."""
        return self.state not in ENDED

    @property
    def is_waiting(self) -> bool:
        return self.state in WAITING


def read_queue() -> list[Job]:
    """With those that ended in the last few minutes. A failure is never taken for no jobs."""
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
    """Jobs that squeue has forgotten, as far as the site keeps accounts."""
    jobs = []
    for chunk in _chunks(ids):
        options = ("-X", "-n", "-P", "--format=JobID,State,JobName", f"--jobs={','.join(chunk)}")
        try:
            listing = call("sacct", *options, timeout_seconds=SACCT_SECONDS)
        except SlurmError:
            break
        for line in listing.splitlines():
            if len(parts := line.split("|", 2)) == 3:
                state = parts[1].partition(" ")[0]  # "CANCELLED by 1000"
                jobs.append(Job(parts[0], parts[2], state))
    return jobs


def cancel(jobs: Iterable[Job]) -> None:
    """Waiting ones first and the newest first, or each would start as the one before it went."""
    ordered = sorted(jobs, key=lambda job: (job.is_waiting, len(job.id), job.id), reverse=True)
    for chunk in _chunks([job.id for job in ordered]):
        call("scancel", "--quiet", *chunk)


def delay(job: Job, ids: Sequence[str]) -> None:
    """Make a waiting job wait for these as well."""
    after = ":".join(dict.fromkeys([*job.after, *ids]))
    call("scontrol", "update", f"JobId={job.id}", f"Dependency=afterany:{after}")


def _chunks(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + IDS_A_CALL] for start in range(0, len(ids), IDS_A_CALL)]
