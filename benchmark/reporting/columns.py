"""The metrics that a table can show, in its order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from benchmark.errors import unknown


@dataclass(frozen=True)
class Metric:
    """A table's column. `short` is its heading on a terminal."""

    name: str
    heading: str
    short: str
    lower_is_better: bool = False
    decimals: int = 2
    on_request: bool = False  # Such a column is shown only where a grid or a command names it.

    @property
    def with_arrow(self) -> str:
        return f"{self.heading} {self.arrow}"

    @property
    def arrow(self) -> str:
        return "↓" if self.lower_is_better else "↑"

    def text(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.decimals}f}"


# These score generated images, so their notes say how many were drawn and in whose features.
SAMPLE_METRICS = (
    Metric("fid", "FD", "FD", lower_is_better=True),
    Metric("is", "IS", "IS"),
    Metric("density", "Density", "Dens"),
    Metric("coverage", "Coverage", "Cover"),
    Metric("cw_fid", "CW-FD", "CW-\nFD", lower_is_better=True),
    Metric("cw_density", "CW-Density", "CW-\nDens"),
    Metric("cw_coverage", "CW-Coverage", "CW-\nCover"),
    Metric("consistency", "Consistency", "Cons"),
    Metric("kid", "KID", "KID", lower_is_better=True, decimals=4, on_request=True),
    Metric("precision", "Precision", "Prec", on_request=True),
    Metric("recall", "Recall", "Rec", on_request=True),
    Metric("worst_consistency", "Worst consistency", "Worst\ncons", on_request=True),
    Metric("sample_accuracy", "Accuracy from samples", "Acc from\nsamples", on_request=True),
)
METRICS = (
    *SAMPLE_METRICS,
    Metric("minutes", "Minutes", "Min", lower_is_better=True, decimals=3),
    Metric("network_calls", "Calls an image", "Calls", lower_is_better=True, decimals=1),
    Metric("labels_before", "Labels before", "Labels\nbefore"),
    Metric("labels_after", "Labels after", "Labels\nafter"),
    Metric("accuracy", "Accuracy", "Acc"),
    Metric("classifier_accuracy", "Classifier's accuracy", "Cls\nacc"),
    Metric("agreement", "Agreement", "Agree"),
    Metric("likelihood", "Log-likelihood", "Log-\nlik", decimals=3),
    Metric("speedup", "Speed-up", "Speed", decimals=1),
)
RANKED = ("cw_fid", "coverage", "accuracy")  # Methods are ranked on these, unless others are named.
OF_SAMPLES = frozenset(metric.name for metric in SAMPLE_METRICS)
# These reward samples for being more typical than real images are.
OVER_TYPICAL = frozenset({"density", "cw_density", "consistency", "precision", "worst_consistency"})
# In an encoder's features a Gaussian has the lowest distance, and FD is blind to the labels. So a
# table of samples there has these, whatever its grid asks for.
NEEDED_IN_A_SPACE = ("density", "coverage", "cw_fid", "consistency")
GAUSSIAN = (
    "In features, one Gaussian a class has a lower FD than real images do, so read coverage too."
)


def chosen_metrics(names: Sequence[str]) -> list[Metric]:
    """Return the named metrics in a table's order, or the usual ones if none is named."""
    known = [metric.name for metric in METRICS]
    for name in names:
        if name not in known:
            raise unknown("metric", name, known)
    return [x for x in METRICS if (x.name in names if names else not x.on_request)]


def headed_for(extractor: str, names: Collection[str]) -> list[Metric]:
    """Return the named metrics. Only the distance in Inception's features is called FID."""
    distance = "FID" if extractor == "inception" else "FD"
    return [
        replace(x, heading=x.heading.replace("FD", distance), short=x.short.replace("FD", distance))
        for x in METRICS
        if x.name in names
    ]
