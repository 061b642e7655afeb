"""Which profile a sweep takes and where it runs, if the user has not said."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmark.config.arguments import DEFAULT_PROFILE

CLUSTER_PROFILE = "paper"


@dataclass(frozen=True)
class Host:
    controller_answers: Callable[[], bool] = lambda: False  # It is asked only if it matters.
    in_allocation: bool = False


@dataclass(frozen=True)
class Placement:
    profile: str
    scheduler: str
    note: str  # This tells the user what was chosen, and why.
    for_want_of_slurm: bool = False


def place(profile: str | None, scheduler: str | None, host: Host) -> Placement:
    """Only `paper` goes to SLURM unasked, and never from a script that has its own allocation."""
    if profile is None:
        if scheduler == "local":
            why = "the default, since this site's scheduler is local"
            return Placement(DEFAULT_PROFILE, scheduler, f"Profile {DEFAULT_PROFILE}, {why}.")
        if scheduler is None and host.in_allocation:
            why = "since this is inside a job. site=slurm submits from there"
            return Placement(DEFAULT_PROFILE, "local", f"Profile {DEFAULT_PROFILE}, {why}.")
        if host.controller_answers():
            why = "since a SLURM controller answers. profile=quick takes minutes instead"
            note = f"Profile {CLUSTER_PROFILE} on SLURM, {why}."
            return Placement(CLUSTER_PROFILE, "slurm", note)
        note = f"Profile {DEFAULT_PROFILE}, since no SLURM controller answers."
        return Placement(DEFAULT_PROFILE, scheduler or "local", note, for_want_of_slurm=True)
    if scheduler is None and profile == CLUSTER_PROFILE and not host.in_allocation:
        if host.controller_answers():
            why = "since a SLURM controller answers. site=local runs it here"
            return Placement(profile, "slurm", f"Profile {profile} on SLURM, {why}.")
        return Placement(profile, "local", f"Profile {profile}.", for_want_of_slurm=True)
    where = " on SLURM" if scheduler == "slurm" else ""
    return Placement(profile, scheduler or "local", f"Profile {profile}{where}.")
