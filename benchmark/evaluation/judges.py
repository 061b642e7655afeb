"""Linear judges, which say what class a sample shows. They are fitted to the clean labels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, encoded
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.errors import UserError
from benchmark.evaluation.metrics import agreement_percent
from benchmark.training.build import build_encoder

SHRINKAGE = 0.1  # A rounder covariance stays invertible with few images.
CHUNK_ROWS = 4096


class LinearJudge:
    """Linear discriminant analysis with equal priors, in closed form."""

    def __init__(self, vectors: Tensor, classes: Tensor, num_classes: int) -> None:
        means = torch.stack(
            [vectors[classes == c].double().mean(dim=0) for c in range(num_classes)]
        )
        scatter = means.new_zeros(vectors.shape[1], vectors.shape[1])
        for rows, labels in zip(vectors.split(CHUNK_ROWS), classes.split(CHUNK_ROWS), strict=True):
            residuals = rows - means[labels]
            scatter += residuals.T @ residuals
        covariance = (1 - SHRINKAGE) * scatter / len(vectors)
        covariance.diagonal().add_(SHRINKAGE * scatter.diagonal().mean() / len(vectors) + 1e-12)
        self._centre = means.mean(dim=0)
        self._weights = torch.linalg.solve(covariance, (means - self._centre).T)
        self._bias = -((means - self._centre) * self._weights.T).sum(dim=1) / 2

    def logits(self, vectors: Tensor) -> Tensor:
        chunks = vectors.split(CHUNK_ROWS)
        return torch.cat([(rows - self._centre) @ self._weights + self._bias for rows in chunks])


class Judging:
    """Fits judges to the training images. Their accuracy on test images goes into `protocol`."""

    def __init__(self, data: ImageSet, most_images: int | None, protocol: dict[str, Any]) -> None:
        train, test = data.train, data.test
        test = test if test.truth_is_known else test[test.labels >= 0]
        if most_images:
            train = train[train.first_of_each_class(max(2, most_images // data.num_classes))]
            test = test[test.spread(most_images)]
        self.train, self.test = train, test
        self._num_classes, self._protocol = data.num_classes, protocol

    def note_accuracy(self, logits_of: Callable[[Split], Tensor]) -> None:
        if len(self.test):
            true = torch.from_numpy(self.test.labels)
            self._protocol["judge_accuracy"] = agreement_percent(logits_of(self.test), true)

    def linear(self, features_of: Callable[[Split], Tensor]) -> LinearJudge:
        true = torch.from_numpy(self.train.labels)
        judge = LinearJudge(features_of(self.train), true, self._num_classes)
        self.note_accuracy(lambda test: judge.logits(features_of(test)))
        return judge

    def logits_by(self, encoder: ImageEncoder, images: Tensor, cache: FeatureCache) -> Tensor:
        """Judge uint8 `images` by the features of `encoder`."""
        judge = self.linear(lambda split: cache(encoder, ImageArray(split.images)))
        return judge.logits(encoded(encoder, images.to(cache.device), cache.autocast))


def require_independent(cell: Cell, judge: str | None) -> None:
    if judge in cell.method.pretrained:
        raise UserError(
            f"{judge} has taught this method, so it cannot judge its samples too.\n"
            "Name another evaluation.judge_encoder, such as microsoft/resnet-50."
        )


def load_judge_encoder(cell: Cell, site: Site) -> ImageEncoder:
    e = cell.evaluation
    encoder = build_encoder("evaluation.judge_encoder", str(e.judge_encoder), e.judge_side, site)
    require_independent(cell, encoder.name)
    return encoder
