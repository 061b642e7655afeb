"""The metrics that a table can show, in its order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmark.errors import unknown


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str
    short: str  # for a terminal
    lower_is_better: bool = False

    def as_fid(self) -> "Metric":
        heading, short = (text.replace("FD", "FID") for text in (self.heading, self.short))
        return replace(self, heading=heading, short=short)


METRICS = (
    Metric("fid", "FD", "FD", lower_is_better=True),
    Metric("is", "IS", "IS"),
    Metric("density", "Density", "Dens"),
    Metric("coverage", "Coverage", "Cover"),
    Metric("cw_fid", "CW-FD", "CW-\nFD", lower_is_better=True),
    Metric("cw_density", "CW-Density", "CW-\nDens"),
    Metric("cw_coverage", "CW-Coverage", "CW-\nCover"),
    Metric("consistency", "Consistency", "Cons"),
    Metric("accuracy", "Accuracy", "Acc"),
)


def chosen_metrics(names: Sequence[str]) -> list[Metric]:
    """All of them if none is named."""
    known = [metric.name for metric in METRICS]
    for name in names:
        if name not in known:
            raise unknown("metric", name, known)
    return [metric for metric in METRICS if not names or metric.name in names]
