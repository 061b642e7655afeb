"""What gets scored against what, with a method whose every answer is known."""

import pytest
import torch
from helpers import TINY, cell_and_site

from benchmark.datasets.loading import build_data
from benchmark.evaluation.evaluate import Evaluator
from delta_core import LABEL_KINDS, Method, WeakLabels, from_uint8


class Parrot(Method):
    """It knows the class of half of the `known` images, and of no other.

    Asked for a class it hands back that class's `shown` images, but for class 3 those of class 0.
    """

    takes = LABEL_KINDS

    def __init__(self, known, shown):
        super().__init__(WeakLabels.clean(torch.arange(4), 4))
        self.known, self.shown = known[torch.arange(len(known)).numpy() % 2 == 0], shown

    def predict(self, images, inference=None):
        known = from_uint8(torch.from_numpy(self.known.images))
        recognised = (images[:, None] == known).flatten(2).all(2).any(1)
        true = images.flatten(1, 2).sum(2).argmax(1) // 2
        return torch.eye(4)[torch.where(recognised, true, (true + 1) % 4)]

    def sample(self, classes, noise, inference=None):
        images = [self.shown.images[self.shown.labels == c % 3] for c in classes.unique().tolist()]
        return from_uint8(torch.cat([torch.from_numpy(part) for part in images]))


@pytest.mark.parametrize(("split", "scored", "reference"), [("test", 40, 160), ("val", 32, 32)])
def test_each_metric_uses_the_images_that_the_docs_name(cache, split, scored, reference):
    settings = ["dataset=bars", "annotation=clean", "method=edm", "extractor=pixels"]
    cell, site = cell_and_site(*TINY, *settings, f"split={split}", cache)
    data = build_data(cell, site.data_dir)
    method = Parrot(known=data.test, shown=data.train if split == "test" else data.test)
    scores = Evaluator(cell, data, method, site, torch.device("cpu")).score(lambda *_: None)
    assert (scores.metrics["accuracy"], scores.metrics["consistency"]) == (50, 75)
    assert scores.metrics["coverage"] == scores.metrics["cw_coverage"] == 75
    protocol = scores.protocol
    assert (protocol["accuracy_images"], protocol["reference_images"]) == (scored, reference)
    assert scores.sample_grid["judged"][0] == [0, 1, 2, 0]
