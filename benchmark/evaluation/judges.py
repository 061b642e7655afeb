"""The judges: classifiers trained on the clean labels. They score; no method ever sees one."""

import logging
from pathlib import Path

import torch
from torch import Tensor, nn

from baselines.pretrained.encoder import ImageEncoder
from benchmark.config.cell import EVALUATION_VERSION, Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import cached_tensors
from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError
from benchmark.evaluation.extractors import Features
from benchmark.tensor_files import tensors_sha256
from benchmark.training.build import build_model_files
from delta_core import Batches, WeakLabels, from_uint8
from delta_core.seeding import seeded

log = logging.getLogger(__name__)

STEPS = 1500
PEAK_LR = 3e-3
FEATURES = 64

SHRINKAGE = 0.1  # towards a round covariance, which keeps it invertible with few images
CHUNK_ROWS = 4096

JUDGE_SIDE = 224


class Judge:
    """It stays on the CPU, so that its features do not depend on the device that trained a cell."""

    def __init__(self, channels: int, num_classes: int) -> None:
        with seeded(0):
            self.network = nn.Sequential(
                *(nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
                *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
                *(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(64 * 16, FEATURES), nn.ReLU()),
                nn.Linear(FEATURES, num_classes),
            )
        self.network.to(memory_format=torch.channels_last)

    @property
    def sha256(self) -> str:
        return tensors_sha256(self.network.state_dict())

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Features:
        vectors = torch.cat([self.network[:-1](from_uint8(part)) for part in images.split(256)])
        return Features(vectors, self.network[-1](vectors))

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        return self.network[-1](self(images).vectors)

    def fit(self, data: ImageSet) -> None:
        classes = torch.from_numpy(data.train.labels)
        labels = WeakLabels.clean(classes, data.num_classes)
        batches = Batches(torch.from_numpy(data.train.images), labels)
        optimiser = torch.optim.AdamW(self.network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_LR, total_steps=STEPS)
        for index in range(STEPS):
            batch = batches.at(index)
            loss = nn.functional.cross_entropy(self.network(batch.images), classes[batch.indices])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


def load_judge(data: ImageSet, cache_dir: Path, device: torch.device | None = None) -> Judge:
    """Trained once for each training set, with a fixed seed and one thread, and then cached."""
    judge = Judge(data.image_shape[0], data.num_classes)
    path = cache_dir / "judges" / f"v{EVALUATION_VERSION}-{data.train.sha256()[:16]}.safetensors"

    def trained() -> dict[str, Tensor]:
        log.info("Training the judge on the clean labels (once; it is kept in %s)", path.parent)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            judge.fit(data)
        finally:
            torch.set_num_threads(threads)
        return judge.network.state_dict()

    judge.network.load_state_dict(cached_tensors(path, "the judge", trained))
    return judge


class LinearJudge:
    """Linear discriminant analysis with equal priors, in closed form."""

    def __init__(self, vectors: Tensor, classes: Tensor, num_classes: int) -> None:
        means = torch.stack(
            [vectors[classes == c].double().mean(dim=0) for c in range(num_classes)]
        )
        scatter = means.new_zeros(vectors.shape[1], vectors.shape[1])
        for rows, labels in zip(vectors.split(CHUNK_ROWS), classes.split(CHUNK_ROWS), strict=True):
            residuals = rows - means[labels]
            scatter += residuals.T @ residuals
        covariance = (1 - SHRINKAGE) * scatter / len(vectors)
        covariance.diagonal().add_(SHRINKAGE * scatter.diagonal().mean() / len(vectors) + 1e-12)
        self._centre = means.mean(dim=0)
        self._weights = torch.linalg.solve(covariance, (means - self._centre).T)
        self._bias = -((means - self._centre) * self._weights.T).sum(dim=1) / 2

    def logits(self, vectors: Tensor) -> Tensor:
        chunks = vectors.split(CHUNK_ROWS)
        return torch.cat([(rows - self._centre) @ self._weights + self._bias for rows in chunks])


def require_independent(cell: Cell, judge: str | None) -> None:
    if judge in cell.method.shown.get("pretrained", ()):
        raise UserError(
            f"{judge} has taught this method, so it cannot judge its samples too.\n"
            "Name another evaluation.judge_encoder, such as microsoft/resnet-50."
        )


def load_judge_encoder(cell: Cell, site: Site) -> ImageEncoder:
    files = build_model_files(str(cell.evaluation.judge_encoder), site)
    require_independent(cell, files.name)
    try:
        return ImageEncoder(files, cell.evaluation.judge_side or JUDGE_SIDE)
    except ValueError as error:
        raise UserError(f"evaluation.judge_encoder: {error}") from error
