"""Scoring a trained method, always in float32. True labels are used here and only here."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError
from benchmark.metrics.extractor import Extractor, Features
from benchmark.metrics.feature_cache import real_features
from benchmark.metrics.judge import load_judge
from benchmark.metrics.linear_judge import LinearJudge
from benchmark.metrics.scores import agreement_percent, generation_scores
from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.training.build import build_extractor
from benchmark.training.loop import OnProgress
from benchmark.training.shards import Shards, in_chunks
from benchmark.training.sheets import MAX_COLUMNS, sheet_png, sheet_rows
from benchmark.training.studies import Study, as_received
from delta_core import DivergedError, Inference, Method, from_uint8, to_uint8
from delta_core.exhibits import Sheet
from delta_core.seeding import stream

# The most images that a network gets at once. The paper's keeps about 20 kB for each pixel.
PASSES_A_CALL = 640
PIXELS_A_CALL = {"cpu": 2**17, "cuda": 2**18}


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
        self.cache_dir = site.cache_dir
        e = cell.evaluation
        self.inference = Inference(
            sampler_steps=e.sampler_steps,
            noise_levels=e.noise_levels,
            interval_length=e.interval_length,
            seed=cell.seed,
            schedule=e.schedule or Inference.schedule,
            input_sigma=e.input_sigma or 0.0,
            standard_errors=e.standard_errors or Inference.standard_errors,
        )
        self.study = Study(e.study, method, self.inference, data.class_names) if e.study else None
        pixels = data.image_shape[-2] * data.image_shape[-1]
        self.passes_a_call = max(1, min(PASSES_A_CALL, PIXELS_A_CALL[device.type] // pixels))
        self.sampled_classes = min(e.classes or data.num_classes, data.num_classes)
        # Settings are chosen with split=val, so the training images' true labels stay out of it.
        self.reference_name = "val" if cell.training.split == "val" else "train"
        self.reference = data.test if cell.training.split == "val" else data.train
        self.samples = method.can_sample and not self.study
        if self.samples:
            _check_class_sizes(self.reference, data.class_names, e.k)
            self.extractor = extractor or build_extractor(cell, data, site.cache_dir, device, site)
            if e.judge != "linear":
                self.judge = load_judge(data, site.cache_dir)

    @torch.no_grad()
    def score(self, on_progress: OnProgress, shards: Shards | None = None) -> Scores:
        """With `shards`, samples and logits are kept as they are made, and not made twice."""
        self.method.eval()
        scores = Scores(protocol={"split": self.cell.training.split, **asdict(self.inference)})
        if self.samples:
            self._score_samples(scores, on_progress, shards)
            self._add_exhibits(scores)
        if self.method.can_predict:
            self._score_predictions(scores, on_progress, shards)
        return scores

    def _score_predictions(
        self, scores: Scores, on_progress: OnProgress, shards: Shards | None
    ) -> None:
        test = self.data.test
        count = min(self.cell.evaluation.most_images or len(test), len(test))
        test = test[np.arange(count) * len(test) // count]  # evenly: it may be sorted by class
        true, sigma = torch.from_numpy(test.labels), self.inference.input_sigma

        def classified(rows: slice) -> Tensor:
            images = from_uint8(torch.from_numpy(test.images[rows]).to(self.device))
            if self.study:
                return _finite(self.study.measure(images, true[rows]))
            noised = as_received(images, sigma, self.cell.seed)
            return _finite(self.method.predict(noised, self.inference)).cpu()

        passes_an_image = self.data.num_classes if self.method.can_sample else 1
        size = max(1, self.passes_a_call // passes_an_image)
        rows = in_chunks("classifying", classified, count, size, shards, on_progress)
        if self.study:
            scores.metrics, scores.study = self.study.summarise(rows, true)
        else:
            scores.metrics["accuracy"] = agreement_percent(rows, true)
        scores.protocol["accuracy_images"] = count

    def _score_samples(
        self, scores: Scores, on_progress: OnProgress, shards: Shards | None
    ) -> None:
        data, k = self.data, self.cell.evaluation.k
        count = self.cell.evaluation.samples_per_class or len(self.reference) // data.num_classes
        classes, fake = self._generate(count, on_progress, shards)
        on_progress("scoring", 0, 1)
        fake_features = self.extractor(fake)
        if not fake_features.vectors.isfinite().all():
            raise UserError(
                f"extractor {self.cell.extractor.name} gives features that are not finite"
            )
        verdicts = self._judged(fake, fake_features, scores)
        scores.metrics["consistency"] = agreement_percent(verdicts, classes)

        real, true = self._features(self.reference), torch.from_numpy(self.reference.labels)
        if self.sampled_classes < data.num_classes:
            scores.protocol["sampled_classes"] = self.sampled_classes
            kept = true < self.sampled_classes
            real, true = Features(real.vectors[kept]), true[kept]
        distances = generation_scores(real, true, fake_features, classes, k, self.device)
        scores.metrics = distances | scores.metrics
        scores.protocol |= {
            "samples": len(fake),
            "samples_per_class": count,
            "reference": self.reference_name,
            "reference_images": len(true),
            "k": k,
            "is_splits": 1,
            "extractor_sha256": self.extractor.sha256,
        }
        shown = sheet_rows(classes)
        scores.sample_grid = {
            "classes": list(data.class_names[: shown.shape[1]]),
            "judged": verdicts.argmax(dim=1)[shown].tolist(),
        }
        scores.samples_png = sheet_png(fake[shown])
        firsts = sheet_rows(torch.from_numpy(self.reference.labels))[:2, : shown.shape[1]]
        scores.real_png = sheet_png(torch.from_numpy(self.reference.images)[firsts])

    def _add_exhibits(self, scores: Scores) -> None:
        shape = (min(self.sampled_classes, MAX_COLUMNS), *self.data.image_shape)
        noise = torch.randn(shape, generator=stream(self.cell.seed, "exhibits")).to(self.device)
        for name, exhibit in self.method.exhibits(noise, self.inference).items():
            if not name.isidentifier() or name in ("samples", "real"):
                raise UserError(f"an exhibit cannot be called {name!r}: its name is a file's")
            if isinstance(exhibit, Sheet):
                scores.exhibits[name] = {"title": exhibit.title, "row_labels": exhibit.row_labels}
                scores.sheet_pngs[name] = sheet_png(to_uint8(exhibit.images).cpu())
            else:
                scores.exhibits[name] = asdict(exhibit)

    def _judged(self, fake: Tensor, fake_features: Features, scores: Scores) -> Tensor:
        """The judge's logits for the samples. Its own accuracy goes into the protocol."""
        train, test = self.data.train, self.data.test
        if self.cell.evaluation.judge == "linear":
            labels = torch.from_numpy(train.labels)
            judge = LinearJudge(self._features(train).vectors, labels, self.data.num_classes)
            on_fake = judge.logits(fake_features.vectors)
            on_test = judge.logits(self._features(test).vectors)
        else:
            on_fake, on_test = map(self.judge.logits, (fake, torch.from_numpy(test.images)))
            scores.protocol["judge_sha256"] = self.judge.sha256
        scores.protocol["judge_accuracy"] = agreement_percent(
            on_test, torch.from_numpy(test.labels)
        )
        return on_fake

    def _features(self, split: Split) -> Features:
        described = self.cell.extractor
        return real_features(split, self.extractor, described, self.device, self.cache_dir)

    def _generate(
        self, count: int, on_progress: OnProgress, shards: Shards | None
    ) -> tuple[Tensor, Tensor]:
        """`count` uint8 samples a class. At one seed every method starts from the same noise."""
        shape, labels = (count, *self.data.image_shape), range(self.sampled_classes)
        draws = (torch.randn(shape, generator=stream(self.cell.seed, "sample", c)) for c in labels)
        classes, noise = torch.tensor(labels).repeat_interleave(count), torch.cat(list(draws))

        def images(rows: slice) -> Tensor:
            wanted, start = classes[rows].to(self.device), noise[rows].to(self.device)
            return to_uint8(_finite(self.method.sample(wanted, start, self.inference))).cpu()

        size = self.passes_a_call
        return classes, in_chunks("sampling", images, len(classes), size, shards, on_progress)


def _finite(output: Tensor) -> Tensor:
    if not output.isfinite().all():
        raise DivergedError("the trained model's output is not finite")
    return output


def _check_class_sizes(reference: Split, class_names: tuple[str, ...], k: int) -> None:
    sizes = np.bincount(reference.labels, minlength=len(class_names))
    if sizes.min() <= k:
        raise UserError(
            f"class {class_names[int(sizes.argmin())]} has {sizes.min()} reference images, but "
            f"density and coverage need more than evaluation.k={k}. Lower that."
        )
