"""Which metrics a dataset's true labels allow. Only a user's own data may lack any."""

from benchmark.datasets.image_set import ImageSet
from benchmark.planning.cell import NO_EXTRACTOR, Cell

JUDGE = "benchmark.metrics.judge.load_judge"


def has_features(cell: Cell, data: ImageSet) -> bool:
    if cell.extractor.target == NO_EXTRACTOR:
        return False
    return data.train.truth_is_known or cell.extractor.target != JUDGE


def not_computed(
    cell: Cell, data: ImageSet, samples: bool = True, predicts: bool = True
) -> list[str]:
    """A sentence for each gap, with its remedy."""
    gaps = []
    if samples and cell.extractor.target == NO_EXTRACTOR:
        gaps.append("the metrics of samples, which need an extractor such as inception or dinov2.")
    elif samples and not data.train.truth_is_known:
        what, remedy = "the class-wise metrics and consistency", ""
        if not has_features(cell, data):
            what = f"FD, IS, density, coverage, {what}"
            remedy = " With extractor=inception or dinov2, the first four need none."
        gaps.append(f"{what}, which need a true label for every training image.{remedy}")
    if predicts and not len(data.test):
        gaps.append("accuracy, which needs test images: a split column, or dataset.test_share.")
    elif predicts and (data.test.labels < 0).all():
        gaps.append("accuracy, which needs true labels for the test images.")
    return [f"Not computed: {gap}" for gap in gaps]
