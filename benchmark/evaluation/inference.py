"""Sampling and classifying many images in chunks, saved as they go so that a stop loses little."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmark.config.cell import Cell
from benchmark.errors import UserError
from benchmark.runs.progress import NEVER_STOP, OnProgress, StopRequest
from benchmark.support import ranks
from benchmark.support.tensor_files import DamagedFileError, load_tensors, save_tensors
from delta_core import DivergedError, Inference, Method, to_uint8
from delta_core.data.datasets import Images
from delta_core.data.spaces import as_input
from delta_core.support.seeding import sample_noise

log = logging.getLogger(__name__)

# These limit what a network gets at once. The paper's keeps about 20 kB for each pixel.
PASSES_A_CALL = 640
PIXELS_A_CALL = {"cpu": 2**17, "cuda": 2**18}


@dataclass(frozen=True)
class Shards:
    """Keeps computed rows in `folder`. Each file has those that came after the one before."""

    folder: Path
    weights_sha256: str  # Rows from other weights are never used.
    every_seconds: float
    pause: StopRequest = NEVER_STOP

    def load(self, stage: str) -> list[Tensor]:
        """Return the saved rows as far as they have no gap, and delete any others."""
        pieces: list[Tensor] = []
        for path in sorted(self.folder.glob(f"{stage}-*.safetensors")):
            try:
                tensors, info = load_tensors(path)
                if info == self._info(sum(map(len, pieces))):
                    pieces.append(tensors["rows"])
                    continue
            except DamagedFileError as error:
                log.warning("%s; its part of the evaluation is done again", error)
            path.unlink()
        return pieces

    def save(self, stage: str, start: int, rows: Tensor) -> None:
        path = self.folder / f"{stage}-{start:09d}.safetensors"
        save_tensors(path, {"rows": rows}, self._info(start))

    def _info(self, start: int) -> dict[str, object]:
        return {"start": start, "weights_sha256": self.weights_sha256}


def inference_of(cell: Cell) -> Inference:
    """Most of its settings are the evaluation's, under the same names."""
    e = asdict(cell.evaluation)
    low, high = e.pop("guidance_interval") or (0, 0)
    return Inference(
        **{x.name: e[x.name] for x in fields(Inference) if x.name in e},
        seed=cell.seed,
        guidance_interval=(low, high) if high else None,
        clamp=not (cell.training.space or cell.training.autoencoder),
    )


def require_sampler(cell: Cell, method: Method) -> None:
    """A setting that a method would ignore must not end up in its caption."""
    e = cell.evaluation
    if (e.sampler == "ipndm" or e.is_guided) and not method.has_shared_sampler:
        raise UserError(
            f"method {cell.method.name} has a sampler of its own, which takes neither "
            "sampler=ipndm nor this guidance. Leave out those settings, or that method."
        )


@dataclass(frozen=True)
class Predictor:
    """With `shards`, samples and logits are kept as they are made, and not made twice."""

    method: Method
    image_shape: tuple[int, ...]
    num_classes: int
    device: torch.device
    on_progress: OnProgress
    shards: Shards | None = None

    def generate(
        self, wanted: Sequence[int], count: int, inference: Inference
    ) -> tuple[Tensor, Tensor]:
        """Draw `count` samples a class, as uint8 if they are clamped pixels.

        At one seed every method starts from the same noise.
        """
        classes = torch.tensor(wanted).repeat_interleave(count)
        noise = sample_noise(wanted, count, self.image_shape, inference.seed)

        def images(rows: slice) -> Tensor:
            asked, start = classes[rows].to(self.device), noise[rows].to(self.device)
            samples = _finite(self.method.sample(asked, start, inference))
            return (to_uint8(samples) if inference.clamp else samples).cpu()

        each_class = inference.guidance != 1 and not getattr(self.method, "one_pass", False)
        return classes, self.in_chunks("sampling", images, len(classes), self._size(each_class))

    def classify(self, stage: str, images: Images, inference: Inference) -> Tensor:
        return self.each(stage, images, lambda part, _: self.method.predict(part, inference))

    def each(
        self, stage: str, images: Images, compute: Callable[[Tensor, slice], Tensor]
    ) -> Tensor:
        """Give `compute` some of the `images` at a time, ready for the method, and their rows."""

        def part(rows: slice) -> Tensor:
            return _finite(compute(as_input(images[rows], self.device), rows)).cpu()

        each_class = self.method.can_sample and not self.method.frozen_encoder
        return self.in_chunks(stage, part, len(images), self._size(each_class))

    def in_chunks(
        self, stage: str, compute: Callable[[slice], Tensor], total: int, size: int
    ) -> Tensor:
        """Call `compute` on the rows up to `total`, `size` at a time on each rank."""

        def after(start: int, rows: slice) -> Tensor:
            return compute(slice(start + rows.start, start + rows.stop))

        shards, stride = self.shards, size * ranks.world_size()
        pieces = ranks.from_leader(partial(shards.load, stage)) if shards else []
        saved_pieces, saved_rows, saved_at = len(pieces), sum(map(len, pieces)), time.monotonic()
        if saved_rows:
            log.info("Resuming the %s at image %d of %d", stage, saved_rows, total)
        for start in range(saved_rows, total, stride):
            done = min(start + stride, total)
            pieces += ranks.in_shares(done - start, partial(after, start), multiple=size)
            if shards:
                pausing = ranks.anyone(shards.pause.requested)
                is_due = time.monotonic() - saved_at >= shards.every_seconds
                if (is_due or done == total or pausing) and ranks.is_leader():
                    shards.save(stage, saved_rows, torch.cat(pieces[saved_pieces:]))
                    saved_pieces, saved_rows, saved_at = len(pieces), done, time.monotonic()
                if pausing:
                    log.info("Saved the %s at image %d", stage, done)
                    ranks.barrier()
                    shards.pause.take()
            self.on_progress(stage, done, total)
        return torch.cat(pieces)

    def _size(self, each_class: bool) -> int:
        """Fewer images fit in a call if each takes a pass for every class."""
        pixels = self.image_shape[-2] * self.image_shape[-1]
        passes = min(PASSES_A_CALL, PIXELS_A_CALL[self.device.type] // pixels)
        return max(1, passes // (self.num_classes if each_class else 1))


def _finite(output: Tensor) -> Tensor:
    if not output.isfinite().all():
        raise DivergedError("the trained model's output is not finite")
    return output
