"""Scoring samples that are images, in the features of an extractor that no method has seen."""

import torch
from torch import Tensor

from benchmark.config.cell import EVALUATION_VERSION, Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, encoded
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.errors import UserError
from benchmark.evaluation import extractors
from benchmark.evaluation.extractors import Extractor, Features, LinearJudge, Pretrained
from benchmark.evaluation.memorisation import memorisation
from benchmark.evaluation.metrics import agreement_percent, generation_scores
from benchmark.evaluation.real_images import real_image_scores
from benchmark.evaluation.scores import Scores


class PixelScorer:
    def __init__(
        self,
        cell: Cell,
        data: ImageSet,
        reference: Split,
        extractor: Extractor,
        site: Site,
        device: torch.device,
    ) -> None:
        self.cell, self.data, self.reference, self.extractor = cell, data, reference, extractor
        self.device, self.cache_dir, e = device, site.cache_dir, cell.evaluation
        if e.judge != "linear" and data.train.truth_is_known:
            self.judge = extractors.load_judge(data, site.cache_dir)
        if e.judge_encoder and data.train.truth_is_known:
            self._judge_encoder = extractors.load_judge_encoder(cell, site)
        elif e.judge == "linear" and data.train.truth_is_known:
            extractors.require_independent(cell, cell.extractor.arguments.get("model"))

    def measure(self, scores: Scores, fake: Tensor, classes: Tensor, cache: FeatureCache) -> Tensor:
        """Returns the judge's class for each sample, if there can be a judge."""
        self._cache, data, k = cache, self.data, self.cell.evaluation.k
        features = extractors.shared_features(self.extractor, fake)
        if not features.vectors.isfinite().all():
            raise UserError(
                f"extractor {self.cell.extractor.name} gives features that are not finite"
            )
        real, true, judged = self._features(self.reference), None, classes
        if self.reference.truth_is_known:
            verdicts = self._judged(fake, features, scores)
            scores.metrics["consistency"] = agreement_percent(verdicts, classes)
            true, judged = torch.from_numpy(self.reference.labels), verdicts.argmax(dim=1)
            kept = true <= classes.max()
            if not kept.all():
                real, true = Features(real.vectors[kept]), true[kept]
        distances = generation_scores(real, true, features, classes, k, self.device)
        scores.metrics = distances | scores.metrics
        if true is not None and self.reference is data.train and data.test.truth_is_known:
            self._score_test_images(scores, real, true, classes)
        scores.protocol |= {
            "reference_images": len(real.vectors),
            "is_splits": 1,
            "extractor_sha256": self.extractor.sha256,
        }
        if len(data.test):
            train, test = (torch.from_numpy(x.images) for x in (data.train, data.test))
            scores.protocol["memorisation"] = memorisation(fake, train, test, self.device)
        return judged

    def _score_test_images(
        self, scores: Scores, real: Features, true: Tensor, requested: Tensor
    ) -> None:
        e, described = self.cell.evaluation, self.cell.extractor.settings()

        def score(test: Split) -> dict[str, float]:
            features = self.extractor(torch.from_numpy(test.images))
            classes = torch.from_numpy(test.labels)
            return generation_scores(real, true, features, classes, e.k, self.device)

        how = [EVALUATION_VERSION, described, self.extractor.sha256, self.reference.sha256(), e.k]
        if found := real_image_scores(self.data.test, requested, score, how, self.cache_dir):
            scores.protocol["real_images"] = found

    def _judged(self, fake: Tensor, fake_features: Features, scores: Scores) -> Tensor:
        """The judge's logits for the samples. Its own accuracy goes into the protocol."""
        e, classes = self.cell.evaluation, self.data.num_classes
        train, test = extractors.judge_splits(self.data, e.judge_images)
        if linear := e.judge == "linear":
            true = torch.from_numpy(train.labels)
            judge = LinearJudge(self._judge_features(train), true, classes)
        else:
            scores.protocol["judge_sha256"] = self.judge.sha256
        if len(test):
            images, true = torch.from_numpy(test.images), torch.from_numpy(test.labels)
            seen = judge.logits(self._judge_features(test)) if linear else self.judge.logits(images)
            scores.protocol["judge_accuracy"] = agreement_percent(seen, true)
        if not e.judge_encoder:
            return judge.logits(fake_features.vectors) if linear else self.judge.logits(fake)
        scores.protocol |= {"judge_encoder": self._judge_encoder.name, "judge_tests": len(test)}
        on_device = fake.to(self.device)
        return judge.logits(encoded(self._judge_encoder, on_device, self._cache.autocast))

    def _judge_features(self, split: Split) -> Tensor:
        if self.cell.evaluation.judge_encoder:
            return self._cache(self._judge_encoder, ImageArray(split.images))
        return self._features(split).vectors

    def _features(self, split: Split) -> Features:
        if isinstance(self.extractor, Pretrained) and self.extractor.encoder:
            return Features(self._cache(self.extractor.encoder, ImageArray(split.images)))
        described = self.cell.extractor
        return extractors.real_features(
            split, self.extractor, described, self.device, self.cache_dir
        )
