"""Scoring samples that are latents, in the space itself, beside real images and a Gaussian.

A Gaussian for each class gets a lower Frechet distance than real images do, since that distance
sees only means and covariances. Density and coverage tell the two apart.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from benchmark.config.cell import EVALUATION_VERSION, Cell
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.spaces import FeatureSpace
from benchmark.evaluation.extractors import Features, LinearJudge
from benchmark.evaluation.memorisation import memorisation
from benchmark.evaluation.metrics import agreement_percent, generation_scores
from benchmark.evaluation.real_images import in_place_of_samples, shared_scores
from benchmark.evaluation.scores import Scores
from benchmark.support.tensor_files import tensors_sha256
from delta_core.support.seeding import stream


@dataclass(frozen=True)
class LatentScorer:
    cell: Cell
    data: ImageSet
    reference: Split
    space: FeatureSpace

    def measure(self, scores: Scores, fake: Tensor, classes: Tensor, cache: FeatureCache) -> Tensor:
        """Returns the judge's class for each sample, if there can be a judge."""
        data, k, components = (
            self.data,
            self.cell.evaluation.k,
            self.space.projection(cache).components,
        )
        fake, train = components(fake), components(self.space.inputs(data.train, cache))
        test = components(self.space.inputs(data.test, cache)) if len(data.test) else train[:0]
        real = train if self.reference is data.train else test
        if len(test):
            scores.protocol["memorisation"] = memorisation(fake, train, test, cache.device)
        if not (self.reference.truth_is_known and data.train.truth_is_known):
            scores.metrics |= generation_scores(Features(real), None, Features(fake), classes, k)
            scores.protocol["reference_images"] = len(real)
            return classes

        train_classes, true = (torch.from_numpy(x.labels) for x in (data.train, self.reference))
        judge, kept = LinearJudge(train, train_classes, data.num_classes), true <= classes.max()

        def score(vectors: Tensor, requested: Tensor) -> dict[str, float]:
            sets = Features(real[kept]), true[kept], Features(vectors), requested
            consistency = agreement_percent(judge.logits(vectors), requested)
            return generation_scores(*sets, k, cache.device) | {"consistency": consistency}

        def score_control(vectors: Tensor, requested: Tensor) -> dict[str, float]:
            tensors = {"train": train, "true": train_classes, "real": real[kept], "rows": vectors}
            about = [EVALUATION_VERSION, tensors_sha256(tensors | {"asked": requested}), k]
            found = shared_scores(about, lambda: score(vectors, requested), cache.cache_dir)
            return {"samples": len(vectors), **found}

        scores.metrics |= score(fake, classes)
        control = gaussian_samples(train, train_classes, classes, stream(self.cell.seed, "control"))
        scores.protocol["gaussian"] = score_control(control, classes)
        scores.protocol["reference_images"] = int(kept.sum())
        if len(test) and data.test.truth_is_known:
            test_classes = torch.from_numpy(data.test.labels)
            scores.protocol["judge_accuracy"] = agreement_percent(judge.logits(test), test_classes)
            rows = in_place_of_samples(data.test, classes)
            if rows is not None and self.reference is data.train:
                scores.protocol["real_images"] = score_control(test[rows], test_classes[rows])
        return judge.logits(fake).argmax(dim=1)


def gaussian_samples(real: Tensor, true: Tensor, requested: Tensor, rng: torch.Generator) -> Tensor:
    """A draw for each of `requested`, with the mean and covariance of that class's `real` rows."""
    samples = torch.randn(len(requested), real.shape[1], generator=rng, dtype=torch.double)
    for label in requested.unique():
        rows, wanted = real[true == label].double(), requested == label
        variances, directions = torch.linalg.eigh(rows.T.cov(correction=int(len(rows) > 1)))
        root = (directions * variances.clamp(min=0).sqrt()) @ directions.T
        samples[wanted] = rows.mean(dim=0) + samples[wanted] @ root
    return samples.float()
