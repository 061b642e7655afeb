"""What gets scored against what, with a method whose every answer is known."""

import pytest
import torch
from helpers import TINY, cell_and_site

from benchmark.datasets.loading import build_data
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Predictor
from benchmark.evaluation.memorisation import memorisation
from benchmark.models.label_review import review_run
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
    assert protocol["memorisation"]["copies_percent"] == (100 if split == "test" else 0)
    assert ("real_images" in protocol) == (split == "test")


def test_real_images_score_what_a_method_that_draws_the_test_images_would(cache):
    settings = ["dataset=bars", "annotation=clean", "method=edm", "extractor=pixels"]
    few = ["evaluation.samples_per_class=6", "evaluation.classes=3"]
    cell, site = cell_and_site(*TINY, *settings, *few, cache)
    data = build_data(cell, site.data_dir)
    method = Parrot(known=data.test, shown=data.test[:24])
    scores = Evaluator(cell, data, method, site, torch.device("cpu")).score(lambda *_: None)
    drawn = {x: y for x, y in scores.metrics.items() if not x.endswith(("accuracy", "consistency"))}
    assert scores.protocol["real_images"] == pytest.approx(drawn | {"samples": 18})


def test_only_near_copies_of_training_images_count_as_copies():
    train, held_out, new = torch.randint(8, 248, (3, 3000, 3, 4, 4), dtype=torch.uint8)
    held_out[0] = train[0]
    samples = torch.cat([train[:1], train[-3:] + 2, new[:16]])
    found = memorisation(samples, train, held_out, torch.device("cpu"))
    assert found == {
        "samples": 20,
        "copies_percent": 15,
        "median_ratio": pytest.approx(1, abs=0.05),
    }


def test_a_class_that_the_model_never_chooses_is_named(cache, caplog, monkeypatch):
    cell, site = cell_and_site(*TINY, "dataset=bars", "annotation=clean", "method=edm", cache)
    data = build_data(cell, site.data_dir)
    evaluator = Evaluator(cell, data, Parrot(data.test, data.train), site, torch.device("cpu"))
    true = torch.from_numpy(data.train.labels)

    def counts(predicted, given=true):
        monkeypatch.setattr(Predictor, "classify", lambda *_: torch.eye(4)[predicted])
        return review_run(evaluator, WeakLabels.clean(given, 4), None, lambda *_: None).counts

    without_high = torch.where(true == 1, 0, true)
    assert "collapsed" not in counts(true)
    assert "collapsed" not in counts(
        without_high, torch.cat([true[:40], without_high[40:]])
    )  # rare
    assert not caplog.text
    assert counts(without_high)["collapsed"] == ["high"]
    assert "almost no training image to high," in caplog.text


@pytest.mark.parametrize(
    ("limits", "reviewed"), [((30, 50), 30), ((50, 30), 30), ((None, None), 160)]
)
def test_the_review_takes_the_smaller_limit_and_its_own_leaves_accuracy_alone(
    cache, limits, reviewed
):
    settings = ["dataset=bars", "annotation=clean", "method=edm", "extractor=pixels"]
    keys = ("review_images", "evaluation.accuracy_images")
    typed = [f"{key}={limit or 'null'}" for key, limit in zip(keys, limits, strict=True)]
    cell, site = cell_and_site(*TINY, *settings, *typed, cache)
    data = build_data(cell, site.data_dir)
    evaluator = Evaluator(cell, data, Parrot(data.test, data.train), site, torch.device("cpu"))
    labels = WeakLabels.clean(torch.from_numpy(data.train.labels), 4)
    assert (
        review_run(evaluator, labels, site.review_images, lambda *_: None).counts["images"]
        == reviewed
    )
    assert evaluator.score(lambda *_: None).protocol["accuracy_images"] == min(limits[1] or 40, 40)
