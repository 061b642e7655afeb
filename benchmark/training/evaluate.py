"""Scoring a trained method, always in float32. True labels are used here and only here."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError
from benchmark.metrics.judge import load_judge
from benchmark.metrics.scores import agreement_percent, generation_scores
from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.training.build import build_extractor
from benchmark.training.loop import OnProgress
from benchmark.training.sheets import sheet_png, sheet_rows
from delta_core import DivergedError, Inference, Method, from_uint8, to_uint8
from delta_core.seeding import stream

PASSES_A_CALL = 640


@dataclass
class Scores:
    metrics: dict[str, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    sample_grid: dict[str, Any] | None = None
    samples_png: bytes | None = None
    real_png: bytes | None = None


class Evaluator:
    """Made before training, so that what the evaluation lacks is found first."""

    def __init__(
        self, cell: Cell, data: ImageSet, method: Method, site: Site, device: torch.device
    ) -> None:
        self.cell, self.data, self.method, self.device = cell, data, method, device
        e = cell.evaluation
        self.inference = Inference(
            sampler_steps=e.sampler_steps,
            noise_levels=e.noise_levels,
            interval_length=e.interval_length,
            seed=cell.seed,
        )
        # Settings are chosen with split=val, so the training images' true labels stay out of it.
        self.reference_name = "val" if cell.training.split == "val" else "train"
        self.reference = data.test if cell.training.split == "val" else data.train
        if method.can_sample:
            _check_class_sizes(self.reference, data.class_names, e.k)
            self.judge = load_judge(data, site.cache_dir)
            self.extractor = build_extractor(cell, data, site.cache_dir, device)

    @torch.no_grad()
    def score(self, on_progress: OnProgress) -> Scores:
        self.method.eval()
        scores = Scores(protocol={"split": self.cell.training.split, **asdict(self.inference)})
        if self.method.can_sample:
            self._score_samples(scores, on_progress)
        if self.method.can_predict:
            logits = self._in_chunks(
                lambda part: self.method.predict(from_uint8(part), self.inference),
                [torch.from_numpy(self.data.test.images)],
                size=max(1, PASSES_A_CALL // self.data.num_classes),
                on_done=lambda done, total: on_progress("classifying", done, total),
            )
            true = torch.from_numpy(self.data.test.labels)
            scores.metrics["accuracy"] = agreement_percent(logits, true)
            scores.protocol["accuracy_images"] = len(true)
        return scores

    def _score_samples(self, scores: Scores, on_progress: OnProgress) -> None:
        data, k = self.data, self.cell.evaluation.k
        count = self.cell.evaluation.samples_per_class or len(self.reference) // data.num_classes
        classes, fake = self._generate(count, on_progress)
        on_progress("scoring", 0, 1)
        real, true = (
            torch.from_numpy(self.reference.images),
            torch.from_numpy(self.reference.labels),
        )
        scores.metrics |= generation_scores(
            self.extractor(real), true, self.extractor(fake), classes, k
        )
        verdicts = self.judge.logits(fake)
        scores.metrics["consistency"] = agreement_percent(verdicts, classes)
        judge_on_test = self.judge.logits(torch.from_numpy(data.test.images))
        scores.protocol |= {
            "samples": len(fake),
            "samples_per_class": count,
            "reference": self.reference_name,
            "reference_images": len(real),
            "k": k,
            "is_splits": 1,
            "extractor_sha256": self.extractor.sha256,
            "judge_sha256": self.judge.sha256,
            "judge_accuracy": agreement_percent(judge_on_test, torch.from_numpy(data.test.labels)),
        }
        shown = sheet_rows(classes)
        scores.sample_grid = {
            "classes": list(data.class_names[: shown.shape[1]]),
            "judged": verdicts.argmax(dim=1)[shown].tolist(),
        }
        scores.samples_png = sheet_png(fake[shown])
        scores.real_png = sheet_png(real[sheet_rows(true)[:2]])

    def _generate(self, count: int, on_progress: OnProgress) -> tuple[Tensor, Tensor]:
        """`count` uint8 samples a class. At one seed every method starts from the same noise."""
        shape, labels = (count, *self.data.image_shape), range(self.data.num_classes)
        noise = [torch.randn(shape, generator=stream(self.cell.seed, "sample", c)) for c in labels]
        classes = torch.tensor(labels).repeat_interleave(count)
        images = self._in_chunks(
            lambda wanted, start: self.method.sample(wanted, start, self.inference),
            [classes, torch.cat(noise)],
            size=PASSES_A_CALL,
            on_done=lambda done, total: on_progress("sampling", done, total),
        )
        return classes, to_uint8(images)

    def _in_chunks(
        self,
        function: Callable[..., Tensor],
        inputs: list[Tensor],
        size: int,
        on_done: Callable[[int, int], None],
    ) -> Tensor:
        total, outputs = len(inputs[0]), []
        for start in range(0, total, size):
            output = function(*(x[start : start + size].to(self.device) for x in inputs))
            if not output.isfinite().all():
                raise DivergedError("the trained model's output is not finite")
            outputs.append(output.cpu())
            on_done(min(start + size, total), total)
        return torch.cat(outputs)


def _check_class_sizes(reference: Split, class_names: tuple[str, ...], k: int) -> None:
    sizes = np.bincount(reference.labels, minlength=len(class_names))
    if sizes.min() <= k:
        raise UserError(
            f"class {class_names[int(sizes.argmin())]} has {sizes.min()} reference images, but "
            f"density and coverage need more than evaluation.k={k}. Lower that."
        )
