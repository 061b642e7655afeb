"""Scoring a trained method, always in float32. Only the evaluation uses true labels."""

from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor

from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.spaces import FeatureSpace, Space
from benchmark.errors import UserError
from benchmark.evaluation import contact_sheets
from benchmark.evaluation.classifier_ablations import Study, add_input_noise
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, real_rows, sheet_png, sheet_rows
from benchmark.evaluation.extractors import (
    Extractor,
    build_extractor,
)
from benchmark.evaluation.inference import (
    Predictor,
    Shards,
    inference_batch_size,
    inference_of,
    require_sampler,
)
from benchmark.evaluation.label_scores import held_out_labels, right_labels_percent
from benchmark.evaluation.latent_scores import LatentScorer
from benchmark.evaluation.metrics import (
    agreement_percent,
    check_class_sizes,
    has_features,
    not_computed,
)
from benchmark.evaluation.pictures import Pictures
from benchmark.evaluation.pixel_scores import PixelScorer
from benchmark.evaluation.scores import Scores
from benchmark.runs.progress import OnProgress
from benchmark.training.build import build_space
from benchmark.training.runtime import feature_cache
from delta_core import Method, WeakLabels
from delta_core.labels.relabelling import label_log_likelihood
from delta_core.methods.encoders import FeatureMethod
from delta_core.methods.exhibits import Sheet
from delta_core.support.seeding import stream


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
        space: Space | None = None,
    ) -> None:
        self.cell, self.data, self.method, self.device = cell, data, method, device
        self.space = space or build_space(cell, data, site)
        self.cache = feature_cache(site, device)
        e, self.inference = cell.evaluation, inference_of(cell)
        self.study = Study(e.study, method, self.inference, data.class_names) if e.study else None
        self.passes_a_call = inference_batch_size(self.space.shape, device)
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
        self.extractor: Extractor | None = None
        self._scorer: PixelScorer | LatentScorer
        self._pictures: Pictures | None = None
        if self.samples and isinstance(self.space, FeatureSpace):
            self._pictures = Pictures(cell, data, self.space, site)
        if self.measures_samples:
            if self.sampled_classes < data.num_classes and not self.reference.truth_is_known:
                raise UserError("evaluation.classes needs true labels, to choose the real images")
            check_class_sizes(self.reference, data.class_names, e.k)
            if isinstance(self.space, FeatureSpace):
                self._scorer = LatentScorer(cell, data, self.reference, self.space)
            else:
                self.extractor = extractor or build_extractor(
                    cell, data, site.cache_dir, device, site
                )
                self._scorer = PixelScorer(cell, data, self.reference, self.extractor, site, device)

    @torch.no_grad()
    def score(self, on_progress: OnProgress, shards: Shards | None = None) -> Scores:
        self.method.eval()
        predictor = self.predictor(on_progress, shards)
        self.cache = replace(self.cache, on_progress=on_progress)
        if shards:
            self.cache = replace(self.cache, pause=shards.pause)
        scores = Scores(protocol={"split": self.cell.training.split, **asdict(self.inference)})
        if isinstance(self.space, FeatureSpace):
            scores.protocol["space"] = self._describe(self.space)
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

    def score_labels(self, labels: WeakLabels) -> dict[str, float]:
        """The percent of training images that have their true class alone, before and after."""
        if self.cell.training.split == "val":
            return {}
        return right_labels_percent(self.method, labels, self.data.train)

    def predictor(self, on_progress: OnProgress, shards: Shards | None) -> Predictor:
        about = self.space.shape, self.data.num_classes, self.device, self.passes_a_call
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
            features = self.cache(method.encoder, test.originals)
            return method.predict_features(features.to(self.device)).cpu()
        return predictor.each(stage, self.space.inputs(test, self.cache), classified)

    def _score_samples(self, scores: Scores, predictor: Predictor) -> None:
        """With no extractor, only as many are drawn as a sheet shows."""
        data, e, measured = self.data, self.cell.evaluation, self.measures_samples
        count = e.samples_per_class or max(2, len(self.reference) // data.num_classes)
        wanted = range(self.sampled_classes if measured else min(MAX_COLUMNS, self.sampled_classes))
        classes, fake = predictor.generate(wanted, count if measured else ROWS, self.inference)
        judged = classes  # with no judge, no sample is framed
        if measured:
            predictor.on_progress("scoring", 0, 1)
            judged = self._scorer.measure(scores, fake, classes, self.cache)
            scores.protocol |= {
                "samples": len(fake),
                "samples_per_class": count,
                "reference": self.reference_name,
                "k": e.k,
            }
            if self.sampled_classes < data.num_classes:
                scores.protocol["sampled_classes"] = self.sampled_classes
        shown = sheet_rows(classes)
        names = list(data.class_names[: shown.shape[1]])
        scores.sample_grid = {"classes": names, "judged": judged[shown].tolist()}
        tiles = (
            self._pictures.of(fake[shown], scores, predictor, self.cache)
            if self._pictures
            else fake[shown]
        )
        scores.samples_png = sheet_png(tiles)
        firsts = real_rows(self.reference)[:2, : shown.shape[1]]
        scores.real_png = sheet_png(torch.from_numpy(self.reference.images)[firsts])

    def _add_figures(self, scores: Scores) -> None:
        shape = (min(self.sampled_classes, MAX_COLUMNS), *self.space.shape)
        noise = torch.randn(shape, generator=stream(self.cell.seed, "exhibits")).to(self.device)
        exhibits = self.method.exhibits(noise, self.inference)
        if isinstance(self.space, FeatureSpace):  # a sheet of latents would show nothing
            exhibits = {name: x for name, x in exhibits.items() if not isinstance(x, Sheet)}
        scores.exhibits, scores.sheet_pngs = contact_sheets.as_files(exhibits)

    def _describe(self, space: FeatureSpace) -> dict[str, Any]:
        return {
            "encoder": space.encoder.name,
            "side": space.settings.side,
            "dims": space.settings.dims,
            "train_images": len(self.data.train),
            "test_images": len(self.data.test),
            "precision": "bfloat16" if self.cache.autocast else "float32",
        }
