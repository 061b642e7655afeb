"""The work of `balance`: timing its steps, drawing what each class lacks, and testing that."""

import math
import textwrap
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from baselines.pretrained.renderer import Renderer
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import encoded
from benchmark.datasets.image_set import ImageArray, Originals, Split
from benchmark.datasets.loading import build_data, corrupted
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import MAX_COLUMNS, ROWS, image_png
from benchmark.evaluation.inference import inference_of
from benchmark.evaluation.usefulness import WEIGHTED, Labelled, Usefulness, usefulness
from benchmark.models.saved_model import imager_of, open_for_use
from benchmark.reporting.formats import markdown_text
from benchmark.runs.folder import RunFolder
from benchmark.support.files import class_folders, partial_beside
from benchmark.support.terminal import progress_bars
from benchmark.training.build import build_autoencoder, build_encoder, build_method, input_shape
from benchmark.training.runtime import Runtime, feature_cache, first_device
from delta_core import Batch, Encoder, Method, Step, train_step
from delta_core.labels import one_hot
from delta_core.labels.teacher import TeacherSettings, teach
from delta_core.methods.encoders import IMAGES_A_CALL
from delta_core.support.seeding import derive_seed

MOST_TIMED_VALUES = 2**15  # On a CPU, a step is timed on a part of its batch with so many values.
DRAWN_AT_ONCE = 256


class Balancing:
    """`cell` works on features and has a renderer. Each class is filled up to `per_class`."""

    def __init__(self, cell: Cell, site: Site, per_class: int | None) -> None:
        assert cell.renderer is not None
        assert cell.training.space is not None
        self.cell, self.renderer, self.site, self.per_class = cell, cell.renderer, site, per_class
        self.device, space = first_device(site.device), cell.training.space
        self.runtime = Runtime.choose(site, self.device)
        self.runtime.apply()
        self.cache = feature_cache(site, self.device)
        self.encoder = build_encoder("space.encoder", space.encoder, space.side, site)
        self.data, self.labels = corrupted(cell, build_data(cell, site.data_dir, site))
        self.test, self.true = _scored(self.data.test)
        if not len(self.test):
            raise UserError("no held-out image has a single label, so nothing could be measured")
        self.expected = int(self._lacking(self.labels.uniform()[self.labels.labelled]).sum())

    def seconds(self) -> dict[str, float]:
        """Time a little of each step that is still to do, and scale that up."""
        train, shape = self.data.train, self.data.image_shape
        renderer = build_method(self.renderer, self.labels, shape, site=self.site).to(self.device)
        assert isinstance(renderer, Renderer)
        autoencoder = build_autoencoder(self.renderer, shape, self.site)
        jobs: list[tuple[Encoder, Originals]] = [(self.encoder, self.data.test.originals)]
        jobs += [(encoder, train.originals) for encoder in renderer.encoders.values()]
        jobs += [(autoencoder, ImageArray(train.images))] if autoencoder else []
        method = build_method(self.cell, self.labels, shape, site=self.site).to(self.device)

        size, dims = IMAGES_A_CALL[self.device.type] // 2, renderer.settings.dims
        painter, features = renderer.painter, torch.ones(size, dims, device=self.device)
        painter.mean, painter.basis = 0 * features[0], features[0].diag()
        painter.scale = features[0, 0]

        def draw() -> None:
            drawn = renderer.draw(features, features)
            encoded(self.encoder, autoencoder.decoded(drawn) if autoencoder else drawn)

        sheets = 2 * ROWS * min(MAX_COLUMNS, self.data.num_classes)  # Each cell draws one.
        images = self.expected + sheets * (not RunFolder(self.site.results_dir, self.cell).result())
        return {
            "Encode the images": sum(self._encoding_seconds(*job) for job in jobs),
            "Train the renderer": self._training_seconds(self.renderer, renderer),
            "Learn the classes": self._training_seconds(self.cell, method),
            f"Draw about {self.expected:,} images": images * self._timed(draw) / size,
        }

    def _encoding_seconds(self, encoder: Encoder, images: Originals) -> float:
        if not (count := self.cache.lacking(encoder, images)):
            return 0.0
        some = images[np.arange(min(count, IMAGES_A_CALL[self.device.type] // 2))]
        pixels = torch.from_numpy(some.read(encoder.side)).to(self.device)
        return (
            count
            * self._timed(partial(encoded, encoder, pixels, self.cache.autocast))
            / len(pixels)
        )

    def _training_seconds(self, cell: Cell, method: Method) -> float:
        if (
            steps := cell.training.steps - RunFolder(self.site.results_dir, cell).logged_steps()
        ) < 1:
            return 0.0
        shape, size = input_shape(cell, self.data.image_shape, self.site), cell.training.batch_size
        if self.device.type == "cpu":
            size = min(size, max(2, MOST_TIMED_VALUES // math.prod(shape)))
        rows = torch.arange(size, device=self.device) % len(self.labels)
        images = torch.zeros(size, *shape, device=self.device)
        batch = Batch(images, self.labels.to(self.device)[rows], rows)
        step = method.train(), method.optimisers(), batch, Step(0, steps), self.runtime.autocast
        return steps * cell.training.batch_size * self._timed(lambda: train_step(*step)) / size

    def _timed(self, work: Callable[[], object]) -> float:
        """The first call loads the weights and warms up, so the second counts."""
        for _ in range(2):
            started_at = time.perf_counter()
            work()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
        return time.perf_counter() - started_at

    def _lacking(self, weights: Tensor) -> Tensor:
        """Count what each class lacks. Unlabelled images are taken to be like the labelled."""
        sizes = (weights.sum(dim=0) * len(self.labels) / weights.sum()).round().long()
        if not (lacking := ((self.per_class or sizes.max()) - sizes).clamp(min=0)).any():
            raise UserError(
                f"every class has {sizes.min():,} images already. Set a higher per_class."
            )
        return lacking

    def write(self, run: Path, out_dir: Path) -> str:
        """Write the folder, which appears only once it is whole, and return its report."""
        features = self.cache(self.encoder, self.data.train.originals)
        posterior = teach(features, self.labels, TeacherSettings(), self.cell.seed).posterior
        real = Labelled(features, one_hot(posterior.argmax(dim=1), self.data.num_classes).float())
        lacking = self._lacking(real.weights)
        with partial_beside(out_dir.absolute()) as folder:
            classes = torch.arange(len(lacking)).repeat_interleave(lacking)
            drawn = Labelled(
                self._draw(run, lacking, folder), one_hot(classes, len(lacking)).float()
            )
            found = usefulness(
                real, drawn, self.cache(self.encoder, self.test.originals), self.true
            )
            report = self._report(real.weights.sum(dim=0).long(), lacking, found)
            (folder / "README.md").write_text(report, encoding="utf-8")
            folder.replace(out_dir)
        return report

    def _draw(self, run: Path, counts: Tensor, folder: Path) -> Tensor:
        """Write the images, and return their features."""
        features, how = [], inference_of(self.cell)
        with progress_bars() as bars, torch.no_grad():
            stored, predictor = open_for_use(
                run, self.site, lambda *_: None, self.cell.evaluation_id
            )
            imager, done = imager_of(stored, self.site, self.device, None), 0
            for label, name in enumerate(class_folders(self.data.class_names)):
                (folder / name).mkdir(parents=True)
                for start in range(0, count := int(counts[label]), DRAWN_AT_ONCE):
                    some = replace(how, seed=derive_seed(how.seed, "balance", start))
                    samples = predictor.generate([label], min(DRAWN_AT_ONCE, count - start), some)[
                        1
                    ]
                    images = imager(samples, [label], some.seed, predictor)
                    for number, image in enumerate(images, start):
                        (folder / name / f"synthetic-{number:05d}.png").write_bytes(
                            image_png(image)
                        )
                    features.append(
                        encoded(self.encoder, images.to(self.device), self.cache.autocast)
                    )
                    bars.update(run.name, "drawing", done := done + len(images), int(counts.sum()))
        return torch.cat(features)

    def _report(self, sizes: Tensor, drawn: Tensor, found: Usefulness) -> str:
        tests = self.true.bincount(minlength=len(sizes))
        rows = [["Class", "Real", "Synthetic", "Held out", *found.recalls], ["---"] * 7]
        for label, name in enumerate(self.data.class_names):
            counts = (f"{int(x[label]):,}" for x in (sizes, drawn, tests))
            recalls = (f"{x[label]:.1f}" if tests[label] else "" for x in found.recalls.values())
            rows.append([markdown_text(name), *counts, *recalls])
        rows.append(["Mean", "", "", "", *(f"{x.nanmean():.1f}" for x in found.recalls.values())])
        labels = "true" if self.test.truth_is_known else "given, and so perhaps wrong"
        said = [
            f"The last three columns are the recall, in percent, of a linear classifier on the "
            f"features of the pretrained {self.encoder.name}, by what it was trained on. The real "
            f"images' classes are inferred from their labels. The held-out labels are {labels}.",
            *(
                f"Against {name.lower()}, the synthetic images change the mean by {gain:+.1f} "
                f"points, with a 95% interval from {low:+.1f} to {high:+.1f}."
                for name, (gain, low, high) in found.gains.items()
            ),
            _verdict(*found.gains[WEIGHTED][1:]),
        ]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join(["# Synthetic images", table, *map(textwrap.fill, said)]) + "\n"


def _scored(test: Split) -> tuple[Split, Tensor]:
    """Return the held-out images that have a true label, or else one given label, and those."""
    if test.given is None or test.truth_is_known:
        return (known := test[test.labels >= 0]), torch.from_numpy(known.labels)
    true = np.where(test.labels >= 0, test.labels, test.given.argmax(axis=1))
    rows = (test.labels >= 0) | (test.given.sum(axis=1) == 1)
    return test[rows], torch.from_numpy(true[rows])


def _verdict(low: float, high: float) -> str:
    if low > 0:
        return "The synthetic images help this classifier."
    if high < 0:
        return "The synthetic images HARM this classifier. Weight the classes instead."
    return "The synthetic images do not clearly help this classifier more than weighting does."
