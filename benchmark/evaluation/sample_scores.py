"""Scoring samples against real images, and scoring controls in their place.

The control for a perfect generator is the real test images. In a space of features there is also a
Gaussian for each class. It gets a lower Frechet distance than real images do, since that distance
sees only means and covariances, while density and coverage tell the two apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from benchmark.config.cell import EVALUATION_VERSION, Cell, settings_id
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, cached_tensors
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.datasets.spaces import FeatureSpace
from benchmark.errors import UserError
from benchmark.evaluation import extractors
from benchmark.evaluation.extractors import Extractor, Features, Pretrained
from benchmark.evaluation.judges import (
    Judging,
    LinearJudge,
    load_judge_encoder,
    require_independent,
)
from benchmark.evaluation.memorisation import memorisation
from benchmark.evaluation.metrics import agreement_percent, consistencies, generation_scores
from benchmark.evaluation.scores import Scores
from benchmark.support.tensor_files import tensors_sha256
from delta_core.data.datasets import Images, in_parts, shrunk
from delta_core.support.seeding import stream

CONTROLS_VERSION = 2  # Raising this discards the controls' cached scores, as a new metric must.
MOST_PIXELS_A_SIDE = 16  # A classifier of pixels sees them shrunk to this.


class _Comparison:
    """Holds the real images' features, of the classes that samples were requested for."""

    def __init__(
        self, cell: Cell, data: ImageSet, real: Tensor, requested: Tensor, cache: FeatureCache
    ) -> None:
        self.real, self.true, self._k, self._cache = real, None, cell.evaluation.k, cache
        reference = reference_of(cell, data)
        if reference.truth_is_known and data.train.truth_is_known:
            self.true = true = torch.from_numpy(reference.labels)
            if not (kept := true <= requested.max()).all():
                self.real, self.true = real[kept], true[kept]

    def scores(self, fake: Features, classes: Tensor) -> dict[str, float]:
        sets = Features(self.real), self.true, fake, classes
        return generation_scores(*sets, self._k, self._cache.device)

    def control(self, about: object, score: Callable[[], dict[str, float]]) -> dict[str, float]:
        """A table's cells share a control's scores, so they are cached by what they are `about`."""

        def compute() -> dict[str, Tensor]:
            return {name: torch.tensor(x, dtype=torch.double) for name, x in score().items()}

        key = settings_id([EVALUATION_VERSION, CONTROLS_VERSION, about, self._k])
        path = self._cache.cache_dir / "features" / f"scores-{key}.safetensors"
        found = cached_tensors(path, "a control's scores", compute)
        return {name: float(found[name]) for name in sorted(found)}


def reference_of(cell: Cell, data: ImageSet) -> Split:
    """Settings are chosen with split=val, so the training images' true labels stay out of it."""
    return data.test if cell.training.split == "val" else data.train


def _control_rows(cell: Cell, test: Split, requested: Tensor) -> Tensor | None:
    """Mask up to as many test images of each class as were `requested`, if each class has two."""
    if cell.training.split == "val" or not test.truth_is_known:
        return None
    wanted = requested.bincount()
    rows = test.first_of_each_class(int(wanted.max())) & (test.labels < len(wanted))
    fewest = torch.from_numpy(test.labels[rows]).bincount(minlength=len(wanted)).min()
    return torch.from_numpy(rows) if fewest >= 2 else None


def _accuracy_from_samples(
    samples: Tensor, classes: Tensor, data: ImageSet, vectors_of: Callable[[Split], Tensor]
) -> dict[str, float]:
    """Score a linear classifier that has seen nothing but the samples, on the real test images."""
    test = data.test if data.test.truth_is_known else data.test[data.test.labels >= 0]
    if not len(test) or len(classes.unique()) < data.num_classes:
        return {}
    logits = LinearJudge(samples, classes, data.num_classes).logits(vectors_of(test))
    return {"sample_accuracy": agreement_percent(logits, torch.from_numpy(test.labels))}


def _pixels(images: Images) -> Tensor:
    side = min(MOST_PIXELS_A_SIDE, images.shape[-1])
    parts = (torch.from_numpy(shrunk(part, side)[:]) for part in in_parts(images))
    return torch.cat([part.flatten(1) / 255 for part in parts])


class PixelScorer:
    """Scores images by the features of an extractor that no method has seen."""

    def __init__(self, cell: Cell, data: ImageSet, extractor: Extractor, site: Site) -> None:
        self.cell, self.data, self.extractor = cell, data, extractor
        if not data.train.truth_is_known:
            return
        if cell.evaluation.judge != "linear":
            self._judge = extractors.load_judge(data, site.cache_dir)
        elif cell.evaluation.judge_encoder:
            self._judge_encoder = load_judge_encoder(cell, site)
        else:
            require_independent(cell, cell.extractor.arguments.get("model"))

    def measure(self, scores: Scores, fake: Tensor, classes: Tensor, cache: FeatureCache) -> Tensor:
        """Return the judge's class for each sample, or with no judge the requested one."""
        cell, data, protocol = self.cell, self.data, scores.protocol
        features = extractors.shared_features(self.extractor, fake)
        if not features.vectors.isfinite().all():
            raise UserError(f"extractor {cell.extractor.name} gives features that are not finite")
        real = self._vectors(cache, reference_of(cell, data))
        against = _Comparison(cell, data, real, classes, cache)
        scores.metrics |= against.scores(features, classes)
        protocol["reference_images"] = len(against.real)
        protocol |= {"is_splits": 1, "extractor_sha256": self.extractor.sha256}
        if len(data.test):
            images = data.train.images, data.test.images
            protocol["memorisation"] = memorisation(fake, *images, cache.device)
        if against.true is None:
            return classes

        if (rows := _control_rows(cell, data.test, classes)) is not None:
            test = data.test[rows.numpy()]
            extractor = cell.extractor.settings(), self.extractor.sha256
            about = [*extractor, data.train.sha256(), test.sha256()]
            found = against.control(about, partial(self._as_samples, test, against))
            protocol["real_images"] = {"samples": len(test), **found}
        verdicts = self._verdicts(fake, features, scores, cache)
        scores.metrics |= consistencies(verdicts, classes)
        of_split: Callable[[Split], Tensor]
        if isinstance(self.extractor, Pretrained):
            seen, of_split = features.vectors, partial(self._vectors, cache)
        else:  # The judge's features have learnt the true labels, and would do the work.
            seen, of_split = _pixels(fake.numpy()), lambda split: _pixels(split.images)
        scores.metrics |= _accuracy_from_samples(seen, classes, data, of_split)
        return verdicts.argmax(dim=1)

    def _as_samples(self, test: Split, against: _Comparison) -> dict[str, float]:
        features = self.extractor(torch.from_numpy(test.images[:]))
        return against.scores(features, torch.from_numpy(test.labels))

    def _verdicts(
        self, fake: Tensor, features: Features, scores: Scores, cache: FeatureCache
    ) -> Tensor:
        e = self.cell.evaluation
        judging = Judging(self.data, e.judge_images, scores.protocol)
        if e.judge != "linear":
            scores.protocol["judge_sha256"] = self._judge.sha256
            judging.note_accuracy(lambda test: self._judge.logits(test.images))
            return self._judge.logits(fake)
        if e.judge_encoder:
            encoder = self._judge_encoder
            scores.protocol |= {"judge_encoder": encoder.name, "judge_tests": len(judging.test)}
            return judging.logits_by(encoder, fake, cache)
        return judging.linear(partial(self._vectors, cache)).logits(features.vectors)

    def _vectors(self, cache: FeatureCache, split: Split) -> Tensor:
        if isinstance(self.extractor, Pretrained) and self.extractor.encoder:
            return cache(self.extractor.encoder, ImageArray(split.images))
        return extractors.real_vectors(split, self.extractor, self.cell.extractor, cache)


@dataclass(frozen=True)
class LatentScorer:
    """Scores latents in the space itself."""

    cell: Cell
    data: ImageSet
    space: FeatureSpace

    def measure(self, scores: Scores, fake: Tensor, classes: Tensor, cache: FeatureCache) -> Tensor:
        """Return the judge's class for each sample, or with no judge the requested one."""
        cell, data, protocol = self.cell, self.data, scores.protocol
        components = self.space.projection(cache).components

        def vectors_of(split: Split) -> Tensor:
            return components(self.space.inputs(split, cache))

        fake, train = components(fake), vectors_of(data.train)
        against = _Comparison(cell, data, vectors_of(reference_of(cell, data)), classes, cache)
        scores.metrics |= against.scores(Features(fake), classes)
        protocol["reference_images"] = len(against.real)
        if len(data.test):
            held_out = vectors_of(data.test)
            protocol["memorisation"] = memorisation(fake, train, held_out, cache.device)
        if against.true is None:
            return classes

        judge = Judging(data, None, protocol).linear(vectors_of)
        true = torch.from_numpy(data.train.labels)

        def consistency(vectors: Tensor, asked: Tensor) -> dict[str, float]:
            return consistencies(judge.logits(vectors), asked)

        def control(rows: Tensor, asked: Tensor) -> dict[str, float]:
            real = {"train": train, "true": true, "real": against.real}
            found = against.control(
                tensors_sha256(real | {"rows": rows, "asked": asked}),
                lambda: against.scores(Features(rows), asked) | consistency(rows, asked),
            )
            return {"samples": len(rows), **found}

        scores.metrics |= consistency(fake, classes)
        scores.metrics |= _accuracy_from_samples(fake, classes, data, vectors_of)
        drawn = gaussian_samples(train, true, classes, stream(cell.seed, "control"))
        protocol["gaussian"] = control(drawn, classes)
        if (rows := _control_rows(cell, data.test, classes)) is not None:
            asked = torch.from_numpy(data.test.labels)[rows]
            protocol["real_images"] = control(vectors_of(data.test)[rows], asked)
        return judge.logits(fake).argmax(dim=1)


def gaussian_samples(real: Tensor, true: Tensor, requested: Tensor, rng: torch.Generator) -> Tensor:
    """Draw for each of `requested`, with the mean and covariance of that class's `real` rows."""
    samples = torch.randn(len(requested), real.shape[1], generator=rng, dtype=torch.double)
    for label in requested.unique():
        rows, wanted = real[true == label].double(), requested == label
        variances, directions = torch.linalg.eigh(rows.T.cov(correction=int(len(rows) > 1)))
        root = (directions * variances.clamp(min=0).sqrt()) @ directions.T
        samples[wanted] = rows.mean(dim=0) + samples[wanted] @ root
    return samples.float()
