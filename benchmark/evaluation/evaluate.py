"""Scoring a trained method, always in float32. Only the evaluation uses true labels."""

import math
from dataclasses import asdict, replace

import torch
from torch import Tensor

from baselines.pretrained.renderer import Renderer
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.spaces import AutoencoderSpace, FeatureSpace, Space
from benchmark.errors import UserError
from benchmark.evaluation.classifier_ablations import Study, add_input_noise
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, real_rows, sheet_png, sheet_rows
from benchmark.evaluation.extractors import Extractor, build_extractor
from benchmark.evaluation.inference import Predictor, Shards, inference_of, require_sampler
from benchmark.evaluation.label_scores import held_out_labels
from benchmark.evaluation.metrics import (
    agreement_percent,
    check_class_sizes,
    has_features,
    not_computed,
)
from benchmark.evaluation.pictures import (
    Imager,
    about_renderer,
    nearest_photographs,
    open_renderer,
    real_conditions,
)
from benchmark.evaluation.sample_scores import LatentScorer, PixelScorer, reference_of
from benchmark.evaluation.scores import Scores
from benchmark.runs.folder import REAL_IMAGES
from benchmark.runs.progress import OnProgress
from benchmark.training.build import build_space
from benchmark.training.runtime import feature_cache
from delta_core import Method, to_uint8
from delta_core.labels.relabelling import label_log_likelihood
from delta_core.methods.exhibits import Sheet
from delta_core.support.seeding import stream


def scored_images(cell: Cell, data: ImageSet) -> Split:
    """Return the test images that accuracy is measured on."""
    test, known = data.test, data.test.labels >= 0
    test = test[known] if known.any() and not known.all() else test
    return test[test.spread(cell.evaluation.most_images)]


def samples_per_class(cell: Cell, data: ImageSet) -> int:
    real = reference_of(cell, data.for_scoring)
    return cell.evaluation.samples_for(len(real), data.num_classes, math.prod(data.image_shape))


class Evaluator:
    """Scores a method. It is made before training, so that what it lacks is found first."""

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
        self._site = site
        self.space = space or build_space(cell, data, site)
        self.cache = feature_cache(site, device)
        e, self.inference = cell.evaluation, inference_of(cell)
        self.study = Study(e.study, method, self.inference, data.class_names) if e.study else None
        self.sampled_classes = min(e.classes or data.num_classes, data.num_classes)
        self.reference = reference_of(cell, data.for_scoring)
        self.samples = (method.can_sample or isinstance(method, Renderer)) and not self.study
        if self.study and not (len(data.test) and data.test.truth_is_known):
            raise UserError(f"evaluation.study={e.study} needs test images with true labels")
        self._weak = held_out_labels(cell, data, method) if e.likelihood and not e.study else None
        self.extractor = extractor
        self._scorer: PixelScorer | LatentScorer | None = None
        if self.samples:
            self._prepare_for_samples(site)

    def _prepare_for_samples(self, site: Site) -> None:
        cell, data = self.cell, self.data.for_scoring
        require_sampler(cell, self.method)
        if is_measured := has_features(cell, data):
            if self.sampled_classes < data.num_classes and not self.reference.truth_is_known:
                raise UserError("evaluation.classes needs true labels, to choose the real images")
            check_class_sizes(self.reference, data.class_names, cell.evaluation.k)
        if isinstance(self.space, FeatureSpace) and not cell.evaluation.renderer:
            self._scorer = LatentScorer(cell, data, self.space) if is_measured else None
        elif is_measured:
            if not self.extractor:
                self.extractor = build_extractor(cell, data, site.cache_dir, self.device, site)
            self._scorer = PixelScorer(cell, data, self.extractor, site)

    @torch.no_grad()
    def score(self, on_progress: OnProgress, shards: Shards | None = None) -> Scores:
        self.method.eval()
        predictor = self.predictor(on_progress, shards)
        self.cache = replace(self.cache, on_progress=on_progress)
        if shards:
            self.cache = replace(self.cache, pause=shards.pause)
        scores = Scores(protocol={"split": self.cell.training.split, **asdict(self.inference)})
        scores.protocol |= self.space.protocol(self.data, self.cache)
        if gaps := not_computed(self.cell, self.data, self.samples, self.method.can_predict):
            scores.protocol["not_computed"] = gaps
        if self.samples:
            self._score_samples(scores, predictor)
            self._add_exhibits(scores)
        if self.method.can_predict and len(self.data.test):
            self._score_predictions(scores, predictor)
        if self._weak:
            logits = self._classified("weighing", self._weak[0], predictor)
            scores.metrics["likelihood"] = label_log_likelihood(logits, self._weak[1])
            scores.protocol["likelihood_labels"] = len(logits)
        return scores

    def predictor(self, on_progress: OnProgress, shards: Shards | None) -> Predictor:
        about = self.space.shape, self.data.num_classes, self.device
        return Predictor(self.method, *about, on_progress, shards)

    def _score_predictions(self, scores: Scores, predictor: Predictor) -> None:
        """Where no test image has a true label, its given one is all there is to go by."""
        test = scored_images(self.cell, self.data)
        true, rows = torch.from_numpy(test.labels), self._classified("classifying", test, predictor)
        if self.study:
            scores.metrics, scores.study = self.study.summarise(rows, true)
        elif test.truth_is_known:
            scores.metrics["accuracy"] = agreement_percent(rows, true)
            scores.predictions = " ".join(map(str, rows.argmax(dim=1).tolist()))
            if helper := self.method.relabelling_classifier():
                rows = self._classified("checking", test, replace(predictor, method=helper))
                scores.metrics["classifier_accuracy"] = agreement_percent(rows, true)
        else:
            named = torch.from_numpy(test.given).gather(1, rows.argmax(dim=1, keepdim=True))
            scores.metrics["agreement"] = 100 * int(named.sum()) / len(test)
        scores.protocol["accuracy_images"] = len(test)

    def _classified(self, stage: str, test: Split, predictor: Predictor) -> Tensor:
        """Return the logits of the predictor's method, or a study's measurements."""
        method, sigma = predictor.method, self.inference.input_sigma

        def classified(images: Tensor, rows: slice) -> Tensor:
            if self.study:
                return self.study.measure(images, torch.from_numpy(test.labels[rows]))
            return method.predict(add_input_noise(images, sigma, self.cell.seed), self.inference)

        if method.frozen_encoder and not sigma:
            features = self.cache(method.frozen_encoder, test.originals)
            return method.predict_features(features.to(self.device)).cpu()
        # A helper that makes views of its images has trained on pixels, and not on their latents.
        views = method.view_names if isinstance(self.space, AutoencoderSpace) else ()
        return predictor.each(stage, self.space.inputs(test, self.cache, views), classified)

    def _score_samples(self, scores: Scores, predictor: Predictor) -> None:
        """With no extractor, only as many are drawn as a sheet shows."""
        data, e, measured = self.data, self.cell.evaluation, self._scorer is not None
        count = samples_per_class(self.cell, data)
        wanted = range(self.sampled_classes if measured else min(MAX_COLUMNS, self.sampled_classes))
        classes, fake = self._samples(wanted, count if measured else ROWS, scores, predictor)
        judged = classes  # With no judge, no sample is framed as wrong.
        if self._scorer:
            predictor.on_progress("scoring", 0, 1)
            judged = self._scorer.measure(scores, fake, classes, self.cache)
            scores.protocol |= {
                "samples": len(fake),
                "samples_per_class": count,
                "reference": "val" if self.cell.training.split == "val" else "train",
                "k": e.k,
            }
            if self.sampled_classes < data.num_classes:
                scores.protocol["sampled_classes"] = self.sampled_classes
        shown = sheet_rows(classes)
        names = list(data.class_names[: shown.shape[1]])
        scores.sample_grid = {"classes": names, "judged": judged[shown].tolist()}
        tiles = fake[shown]
        if isinstance(self.space, FeatureSpace) and not e.renderer:
            tiles, shows = nearest_photographs(tiles, data.for_scoring, self.space, self.cache)
            scores.sample_grid["shows"] = shows
        scores.samples_png = sheet_png(tiles)
        firsts = real_rows(self.reference)[:2, : shown.shape[1]]
        real = torch.from_numpy(self.reference.images[firsts.numpy()])
        scores.other_pngs[REAL_IMAGES] = sheet_png(real)

    def _samples(
        self, wanted: range, count: int, scores: Scores, predictor: Predictor
    ) -> tuple[Tensor, Tensor]:
        """Return each sample's class, and the samples. They are images unless they are features."""
        cell, site, space, method = self.cell, self._site, self.space, self.method
        autoencoder = space if isinstance(space, AutoencoderSpace) else None
        imager = Imager(self.data.image_shape, autoencoder)
        if isinstance(method, Renderer):
            real, scores.protocol["conditions"] = real_conditions(self.data, wanted, count)
            classes = torch.tensor(wanted).repeat_interleave(count)
            samples = self.cache(method.encoder, real.originals)
            imager = replace(imager, renderer=method)
        else:
            classes, samples = predictor.generate(wanted, count, self.inference)
        if isinstance(space, FeatureSpace) and (named := cell.evaluation.renderer):
            where = site.results_dir / named["folder"], named["evaluation_id"]
            renderer = open_renderer(cell, *where, site, self.device)
            imager = Imager.of(renderer, site, space.projection(self.cache))
            scores.protocol |= about_renderer(renderer, imager)
        return classes, imager(samples, wanted, cell.seed, predictor)

    def _add_exhibits(self, scores: Scores) -> None:
        shape = (min(self.sampled_classes, MAX_COLUMNS), *self.space.shape)
        noise = torch.randn(shape, generator=stream(self.cell.seed, "exhibits")).to(self.device)
        for name, exhibit in self.method.exhibits(noise, self.inference).items():
            if not name.isidentifier() or name in ("samples", "real"):
                raise UserError(f"an exhibit cannot be called {name!r}: its name is a file's")
            if not isinstance(exhibit, Sheet):
                scores.exhibits[name] = asdict(exhibit)
            elif self.space.is_pixels:  # A sheet of latents would show nothing.
                file = f"{name}.{self.cell.evaluation_id}.png"
                described = {"title": exhibit.title, "row_labels": exhibit.row_labels}
                scores.exhibits[name] = described | {"file": file}
                scores.other_pngs[file] = sheet_png(to_uint8(exhibit.images).cpu())
