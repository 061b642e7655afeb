"""The judge: a small classifier trained on the clean labels. It scores; no method ever sees it."""

import logging
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmark.datasets.image_set import ImageSet
from benchmark.metrics.extractor import Features
from benchmark.planning.cell import EVALUATION_VERSION
from benchmark.tensor_cache import cached_tensors
from benchmark.tensor_files import tensors_sha256
from delta_core import Batches, WeakLabels, from_uint8
from delta_core.seeding import seeded

log = logging.getLogger(__name__)

STEPS = 1500
PEAK_LR = 3e-3
FEATURES = 64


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
