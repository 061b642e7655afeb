"""Scoring a trained method, always in float32. True labels are used here and only here."""

import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from benchmark.config.cell import EVALUATION_VERSION, Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, encoded
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.errors import UserError
from benchmark.evaluation import contact_sheets, extractors
from benchmark.evaluation.classifier_ablations import Study, add_input_noise
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, real_rows, sheet_png, sheet_rows
from benchmark.evaluation.extractors import Extractor, Features, LinearJudge, Pretrained
from benchmark.evaluation.inference import (
    Predictor,
    Shards,
    inference_batch_size,
    inference_of,
    require_sampler,
)
from benchmark.evaluation.label_review import LabelReview, review_labels, write_up
from benchmark.evaluation.label_scores import held_out_labels, right_labels_percent
from benchmark.evaluation.memorisation import memorisation
from benchmark.evaluation.metrics import (
    agreement_percent,
    check_class_sizes,
    generation_scores,
    has_features,
    not_computed,
)
from benchmark.evaluation.real_images import real_image_scores
from benchmark.runs.progress import OnProgress
from delta_core import Method, WeakLabels
from delta_core.encoders import FeatureMethod, inferred_labels
from delta_core.relabelling import label_log_likelihood
from delta_core.seeding import stream


@dataclass
class Scores:
    metrics: dict[str, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    sample_grid: dict[str, Any] | None = None
    samples_png: bytes | None = None
    real_png: bytes | None = None
    exhibits: dict[str, dict[str, Any]] = field(default_factory=dict)
    sheet_pngs: dict[str, bytes] = field(default_factory=dict)
    study: dict[str, Any] = field(default_factory=dict)
    label_review: LabelReview | None = None
    seconds: float = 0.0


class Evaluator:
    """Made before training, so that what the evaluation lacks is found first."""

    def __init__(
        self,
        cell: Cell,
        data: ImageSet,
        method: Method,
        site: Site,
        device: torch.device,
        extractor: Extractor | None = None,
    ) -> None:
        self.cell, self.data, self.method, self.device = cell, data, method, device
        self.cache_dir, self._review_images = site.cache_dir, site.review_images
        self._cache = FeatureCache(site.cache_dir, device)
        e, self.inference = cell.evaluation, inference_of(cell)
        self.study = Study(e.study, method, self.inference, data.class_names) if e.study else None
        self.passes_a_call = inference_batch_size(data.image_shape, device)
        self.sampled_classes = min(e.classes or data.num_classes, data.num_classes)
        # Settings are chosen with split=val, so the training images' true labels stay out of it.
        self.reference_name = "val" if cell.training.split == "val" else "train"
        self.reference = data.test if cell.training.split == "val" else data.train
        self.samples = method.can_sample and not self.study
        self.measures_samples = self.samples and has_features(cell, data)
        if self.study and isinstance(method, FeatureMethod):
            raise UserError(f"evaluation.study={e.study} is of the diffusion classifier alone")
        if self.study and not (len(data.test) and data.test.truth_is_known):
            raise UserError(f"evaluation.study={e.study} needs test images with true labels")
        if self.samples:
            require_sampler(cell, method)
        self._weak = held_out_labels(cell, data, method) if e.likelihood and not e.study else None
        if self.measures_samples:
            if self.sampled_classes < data.num_classes and not self.reference.truth_is_known:
                raise UserError("evaluation.classes needs true labels, to choose the real images")
            check_class_sizes(self.reference, data.class_names, e.k)
            self.extractor = extractor or extractors.build_extractor(
                cell, data, site.cache_dir, device, site
            )
            if e.judge != "linear" and data.train.truth_is_known:
                self.judge = extractors.load_judge(data, site.cache_dir)
            if e.judge_encoder and data.train.truth_is_known:
                self._judge_encoder = extractors.load_judge_encoder(cell, site)
            elif e.judge == "linear" and data.train.truth_is_known:
                extractors.require_independent(cell, cell.extractor.arguments.get("model"))

    def evaluate(self, labels: WeakLabels, on_progress: OnProgress, shards: Shards) -> Scores:
        """The samples and predictions, and then the training labels."""
        started_at = time.monotonic()
        self.method.zero_grad()
        scores = self.score(on_progress, shards)
        scores.label_review = self.review(labels, on_progress, shards)
        scores.metrics |= self.score_labels(labels)
        return replace(scores, seconds=time.monotonic() - started_at)

    @torch.no_grad()
    def score(self, on_progress: OnProgress, shards: Shards | None = None) -> Scores:
        self.method.eval()
        predictor = self._predictor(on_progress, shards)
        self._cache = replace(self._cache, on_progress=on_progress)
        if shards:
            self._cache = replace(self._cache, pause=shards.pause)
        scores = Scores(protocol={"split": self.cell.training.split, **asdict(self.inference)})
        if gaps := not_computed(self.cell, self.data, self.samples, self.method.can_predict):
            scores.protocol["not_computed"] = gaps
        if self.samples:
            self._score_samples(scores, predictor)
            self._add_figures(scores)
        if self.method.can_predict and len(self.data.test):
            self._score_predictions(scores, predictor)
        if self._weak:
            logits = self._classified("weighing", self._weak[0], predictor)
            scores.metrics["likelihood"] = label_log_likelihood(logits, self._weak[1])
            scores.protocol["likelihood_labels"] = len(logits)
        return scores

    @torch.no_grad()
    def review(
        self, labels: WeakLabels, on_progress: OnProgress, shards: Shards | None = None
    ) -> LabelReview | None:
        """Of the training labels. A diffusion model classifies adaptively, since they are many."""
        if found := inferred_labels(self.method, labels):
            return write_up(self.cell, self.data, labels, torch.arange(len(labels)), found)
        if isinstance(self.method, FeatureMethod) or not (self.samples and self.method.can_predict):
            return None
        self.method.eval()
        limits = filter(None, (self.cell.evaluation.accuracy_images, self._review_images))
        rows = torch.from_numpy(self.data.train.spread(min(limits, default=None)))
        how = replace(self.inference, schedule="adaptive", input_sigma=0.0)
        images = torch.from_numpy(self.data.train.images)[rows]
        logits = self._predictor(on_progress, shards).classify("relabelling", images, how)
        held_out = self.method.held_out_rows()
        return review_labels(self.cell, self.data, labels, rows, logits, held_out)

    def score_labels(self, labels: WeakLabels) -> dict[str, float]:
        """The percent of training images that have their true class alone, before and after."""
        if self.cell.training.split == "val":
            return {}
        return right_labels_percent(self.method, labels, self.data.train)

    def _predictor(self, on_progress: OnProgress, shards: Shards | None) -> Predictor:
        about = self.data.image_shape, self.data.num_classes, self.device, self.passes_a_call
        return Predictor(self.method, *about, on_progress, shards)

    def _score_predictions(self, scores: Scores, predictor: Predictor) -> None:
        """Where no test image has a true label, its given one is all there is to go by."""
        test, known = self.data.test, self.data.test.labels >= 0
        test = test[known] if known.any() and not known.all() else test
        test = test[test.spread(self.cell.evaluation.most_images)]
        true, rows = torch.from_numpy(test.labels), self._classified("classifying", test, predictor)
        if self.study:
            scores.metrics, scores.study = self.study.summarise(rows, true)
        elif known.any():
            scores.metrics["accuracy"] = agreement_percent(rows, true)
            if helper := self.method.relabelling_classifier():
                rows = self._classified("checking", test, replace(predictor, method=helper))
                scores.metrics["classifier_accuracy"] = agreement_percent(rows, true)
        else:
            named = torch.from_numpy(test.given).gather(1, rows.argmax(dim=1, keepdim=True))
            scores.metrics["agreement"] = 100 * int(named.sum()) / len(test)
        scores.protocol["accuracy_images"] = len(test)

    def _classified(self, stage: str, test: Split, predictor: Predictor) -> Tensor:
        """The logits of the predictor's method, or a study's measurements."""
        method, sigma = predictor.method, self.inference.input_sigma

        def classified(images: Tensor, rows: slice) -> Tensor:
            if self.study:
                return self.study.measure(images, torch.from_numpy(test.labels[rows]))
            return method.predict(add_input_noise(images, sigma, self.cell.seed), self.inference)

        if isinstance(method, FeatureMethod) and not sigma:
            features = self._cache(method.encoder, test.originals)
            return method.predict_features(features.to(self.device)).cpu()
        return predictor.each(stage, torch.from_numpy(test.images), classified)

    def _score_samples(self, scores: Scores, predictor: Predictor) -> None:
        data, e = self.data, self.cell.evaluation
        count = e.samples_per_class or max(2, len(self.reference) // data.num_classes)
        drawn = self.sampled_classes if self.measures_samples else MAX_COLUMNS
        wanted = range(min(drawn, self.sampled_classes))
        each = count if self.measures_samples else ROWS
        classes, fake = predictor.generate(wanted, each, self.inference)
        shown, judged = sheet_rows(classes), classes  # with no judge, no sample is framed
        if self.measures_samples:
            predictor.on_progress("scoring", 0, 1)
            judged = self._measure(scores, fake, classes)
            scores.protocol["samples_per_class"] = count
            if len(data.test):
                train, test = (torch.from_numpy(x.images) for x in (data.train, data.test))
                scores.protocol["memorisation"] = memorisation(fake, train, test, self.device)
        names = list(data.class_names[: shown.shape[1]])
        scores.sample_grid = {"classes": names, "judged": judged[shown].tolist()}
        scores.samples_png = sheet_png(fake[shown])
        firsts = real_rows(self.reference)[:2, : shown.shape[1]]
        scores.real_png = sheet_png(torch.from_numpy(self.reference.images)[firsts])

    def _measure(self, scores: Scores, fake: Tensor, classes: Tensor) -> Tensor:
        """Returns the judge's class for each sample, if there can be a judge."""
        k, features = self.cell.evaluation.k, extractors.shared_features(self.extractor, fake)
        if not features.vectors.isfinite().all():
            raise UserError(
                f"extractor {self.cell.extractor.name} gives features that are not finite"
            )
        real, true, judged = self._features(self.reference), None, classes
        if self.reference.truth_is_known:
            verdicts = self._judged(fake, features, scores)
            scores.metrics["consistency"] = agreement_percent(verdicts, classes)
            true, judged = torch.from_numpy(self.reference.labels), verdicts.argmax(dim=1)
        if self.sampled_classes < self.data.num_classes:
            scores.protocol["sampled_classes"] = self.sampled_classes
            assert true is not None
            kept = true < self.sampled_classes
            real, true = Features(real.vectors[kept]), true[kept]
        distances = generation_scores(real, true, features, classes, k, self.device)
        scores.metrics = distances | scores.metrics
        if true is not None and self.reference_name == "train" and self.data.test.truth_is_known:
            self._score_test_images(scores, real, true, classes)
        scores.protocol |= {
            "samples": len(fake),
            "reference": self.reference_name,
            "reference_images": len(real.vectors),
            "k": k,
            "is_splits": 1,
            "extractor_sha256": self.extractor.sha256,
        }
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

    def _add_figures(self, scores: Scores) -> None:
        shape = (min(self.sampled_classes, MAX_COLUMNS), *self.data.image_shape)
        noise = torch.randn(shape, generator=stream(self.cell.seed, "exhibits")).to(self.device)
        exhibits = self.method.exhibits(noise, self.inference)
        scores.exhibits, scores.sheet_pngs = contact_sheets.as_files(exhibits)

    def _judged(self, fake: Tensor, fake_features: Features, scores: Scores) -> Tensor:
        """The judge's logits for the samples. Its own accuracy goes into the protocol."""
        train, test = self.data.train, self.data.test
        test = test if test.truth_is_known else test[test.labels >= 0]
        e, classes = self.cell.evaluation, self.data.num_classes
        linear = e.judge == "linear"
        if e.judge_images:
            train = train[train.first_of_each_class(max(2, e.judge_images // classes))]
            test = test[test.spread(e.judge_images)]
        if linear:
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
        return judge.logits(encoded(self._judge_encoder, fake.to(self.device)))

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
