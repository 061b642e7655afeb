"""Sampling and classifying many images, as many at a time as a device has room for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmark.planning.cell import Cell
from benchmark.training.loop import OnProgress
from benchmark.training.shards import Shards, in_chunks
from delta_core import DivergedError, FeatureMethod, Inference, Method, from_uint8, to_uint8
from delta_core.seeding import stream


def inference_of(cell: Cell) -> Inference:
    e = cell.evaluation
    return Inference(
        sampler_steps=e.sampler_steps,
        noise_levels=e.noise_levels,
        interval_length=e.interval_length,
        seed=cell.seed,
        schedule=e.schedule or Inference.schedule,
        input_sigma=e.input_sigma or 0.0,
        standard_errors=e.standard_errors or Inference.standard_errors,
    )


@dataclass(frozen=True)
class Caller:
    """With `shards`, samples and logits are kept as they are made, and not made twice."""

    method: Method
    image_shape: tuple[int, ...]
    num_classes: int
    device: torch.device
    passes: int  # a call
    on_progress: OnProgress
    shards: Shards | None = None

    def generate(
        self, wanted: Sequence[int], count: int, inference: Inference
    ) -> tuple[Tensor, Tensor]:
        """`count` uint8 samples a class. At one seed every method starts from the same noise."""
        shape = (count, *self.image_shape)
        draws = [torch.randn(shape, generator=stream(inference.seed, "sample", c)) for c in wanted]
        classes, noise = torch.tensor(wanted).repeat_interleave(count), torch.cat(draws)

        def images(rows: slice) -> Tensor:
            asked, start = classes[rows].to(self.device), noise[rows].to(self.device)
            return to_uint8(_finite(self.method.sample(asked, start, inference))).cpu()

        chunks = len(classes), self.passes, self.shards, self.on_progress
        return classes, in_chunks("sampling", images, *chunks)

    def classify(self, stage: str, images: Tensor, inference: Inference) -> Tensor:
        return self.each(stage, images, lambda part, _: self.method.predict(part, inference))

    def each(
        self, stage: str, images: Tensor, compute: Callable[[Tensor, slice], Tensor]
    ) -> Tensor:
        """`compute` gets some of the uint8 `images`, in [-1, 1], and which rows those are."""

        def part(rows: slice) -> Tensor:
            return _finite(compute(from_uint8(images[rows].to(self.device)), rows)).cpu()

        each_class = self.method.can_sample and not isinstance(self.method, FeatureMethod)
        size = max(1, self.passes // (self.num_classes if each_class else 1))
        return in_chunks(stage, part, len(images), size, self.shards, self.on_progress)


def _finite(output: Tensor) -> Tensor:
    if not output.isfinite().all():
        raise DivergedError("the trained model's output is not finite")
    return output
