"""The partitions' time limits. sbatch accepts a longer job, which then waits for ever."""

import math
import re
from dataclasses import dataclass

from benchmark.errors import UserError, unknown
from benchmark.slurm.client import call


@dataclass(frozen=True)
class Partitions:
    limit_minutes: dict[str, float]
    default: str | None

    @classmethod
    def read(cls) -> "Partitions":
        rows = [line.split("|") for line in call("sinfo", "--all", "-h", "-o", "%P|%l").split()]
        limits = {name.rstrip("*"): parse_minutes(limit) for name, limit in rows}
        return cls(limits, next((name[:-1] for name, _ in rows if name.endswith("*")), None))

    def limits(
        self, partition: str | None, setting: str = "hydra.launcher.partition"
    ) -> dict[str, float]:
        """Of each partition in a comma-separated list, or of the default one."""
        if partition is None:  # with no default, a site's plugin picks one, or sbatch refuses
            return {self.default: self.limit_minutes[self.default]} if self.default else {}
        for name in (names := partition.split(",")):
            if name not in self.limit_minutes:
                raise unknown(setting, name, self.limit_minutes)
        return {name: self.limit_minutes[name] for name in names}


def parse_minutes(text: str) -> float:
    """sinfo's [days-][hours:]minutes:seconds, or a word for no limit."""
    if text.lower() in ("infinite", "unlimited", "n/a"):
        return math.inf
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)):
        raise UserError(f"cannot read sinfo's time limit '{text}'")
    days, hours, minutes, _ = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes
