"""The profile and the scheduler of a sweep whose user has named neither, or only one."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmark.planning.request import DEFAULT_PROFILE

CLUSTER_PROFILE = "paper"


@dataclass(frozen=True)
class Surroundings:
    controller_answers: Callable[[], bool] = lambda: False  # asked only when it matters
    in_allocation: bool = False


@dataclass(frozen=True)
class Placement:
    profile: str
    scheduler: str
    note: str  # which, and why
    for_want_of_slurm: bool = False


def place(profile: str | None, scheduler: str | None, around: Surroundings) -> Placement:
    """Only `paper` goes to SLURM unasked, and never from a script that has its own allocation."""
    if profile is None:
        if scheduler == "local":
            why = "the default, since this site's scheduler is local"
            return Placement(DEFAULT_PROFILE, scheduler, f"Profile {DEFAULT_PROFILE}, {why}.")
        if scheduler is None and around.in_allocation:
            why = "since this is inside a job. site=slurm submits from there"
            return Placement(DEFAULT_PROFILE, "local", f"Profile {DEFAULT_PROFILE}, {why}.")
        if around.controller_answers():
            why = "since a SLURM controller answers. profile=quick takes minutes instead"
            return Placement(
                CLUSTER_PROFILE, "slurm", f"Profile {CLUSTER_PROFILE} on SLURM, {why}."
            )
        note = f"Profile {DEFAULT_PROFILE}, since no SLURM controller answers."
        return Placement(DEFAULT_PROFILE, scheduler or "local", note, for_want_of_slurm=True)
    if scheduler is None and profile == CLUSTER_PROFILE and not around.in_allocation:
        if around.controller_answers():
            why = "since a SLURM controller answers. site=local runs it here"
            return Placement(profile, "slurm", f"Profile {profile} on SLURM, {why}.")
        return Placement(profile, "local", f"Profile {profile}.", for_want_of_slurm=True)
    where = " on SLURM" if scheduler == "slurm" else ""
    return Placement(profile, scheduler or "local", f"Profile {profile}{where}.")
