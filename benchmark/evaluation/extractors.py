"""The networks that score samples: feature extractors, and a judge trained on clean labels.

No method ever sees one of them.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.config.cell import EVALUATION_VERSION, Cell, Component, instantiate, settings_id
from benchmark.config.hub import COMMITS, snapshot
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, cached_by_all_ranks, cached_tensors, encoded
from benchmark.datasets.downloads import corrupt
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UnavailableError, UserError
from benchmark.support import ranks
from benchmark.support.files import file_digest
from benchmark.support.tensor_files import tensors_sha256
from benchmark.training.runtime import feature_cache
from delta_core import Batches, Encoder, WeakLabels, from_uint8
from delta_core.data.datasets import Images, in_parts
from delta_core.support.devices import without_tf32
from delta_core.support.seeding import seeded

log = logging.getLogger(__name__)

IMAGES_A_CALL = 50
IMAGES_A_READ = 6400  # Every extractor's batch size divides this, so its batches stay whole.

FILES = ("config.json", "model.safetensors")
PATCH_PIXELS = 14
STEPS = 1500
PEAK_LR = 3e-3
FEATURES = 64


@dataclass(frozen=True)
class Features:
    """N x D `vectors`, and N x classes `logits`, without which there is no Inception score."""

    vectors: Tensor
    logits: Tensor | None = None


class Extractor(Protocol):
    """extractor/NAME.yaml names its builder, a function (data, cache_dir, device, **settings)."""

    @property
    def sha256(self) -> str:
        """This identifies the weights, since scores from different ones cannot be compared."""

    def __call__(self, images: Tensor) -> Features:
        """Return features on the CPU, for N x channels x height x width uint8 images."""


@dataclass(frozen=True)
class Pretrained:
    """An `Extractor` around a network for colour images. Grey ones are repeated to 3 channels."""

    network: Callable[[Tensor], Features]  # It gets a few uint8 images on the CPU.
    sha256: str
    encoder: Encoder | None = None  # If the network is an encoder, real images use its cache.

    @torch.no_grad()
    @without_tf32()
    def __call__(self, images: Tensor) -> Features:
        vectors, logits = [], []
        for part in images.split(IMAGES_A_CALL):
            features = self.network(part.expand(-1, 3, -1, -1))
            # It is copied, as a view of the class token would keep every token in memory.
            vectors.append(features.vectors.to("cpu", copy=True))
            if features.logits is not None:
                logits.append(features.logits.cpu())
        return Features(torch.cat(vectors), torch.cat(logits) if logits else None)


def no_extractor(*_: object) -> Extractor:
    """`extractor=none` names this, and such a cell never asks for features."""
    raise UserError("extractor=none has no weights, and gives no features")


def space_extractor(*_: object) -> Extractor:
    """`extractor=space` names this, and such a cell scores its samples as they are."""
    raise UserError("extractor=space has no weights of its own")


def load_dinov2(
    data: ImageSet,
    cache_dir: Path,
    device: torch.device,
    model: str,
    sha256: str,
    side: int,
    *,
    site: Site | None = None,
) -> Pretrained:
    """Whole images are enlarged to `side`, with no crop. `sha256` is that of the weights."""
    if side < PATCH_PIXELS or side % PATCH_PIXELS:
        raise UserError(f"extractor.side must be a multiple of {PATCH_PIXELS}, not {side}")
    if not (folder := site and site.dinov2_dir):
        fix = f"Put {' and '.join(FILES)} from there in a folder, and name it with dinov2_dir=DIR."
        folder = snapshot(model, COMMITS.get(model), not site or site.download, fix)
    for name in FILES:
        if not (folder / name).is_file():
            raise UnavailableError(f"{folder} lacks {name}.\nGet it from huggingface.co/{model}.")
    if file_digest(folder / FILES[1], "sha256") != sha256:
        raise corrupt(folder / FILES[1])
    encoder = ImageEncoder(ModelFiles(folder, model), side)
    autocast = feature_cache(site, device).autocast if site else None

    def features(images: Tensor) -> Features:
        return Features(encoded(encoder, images.to(device), autocast))

    return Pretrained(features, sha256, encoder)


def shared_features(extractor: Extractor, images: Tensor) -> Features:
    """Each rank extracts the features of its share of the images."""
    shares = ranks.in_shares(len(images), lambda rows: extractor(images[rows]), IMAGES_A_CALL)
    if len(shares) == 1:
        return shares[0]
    logits = [share.logits for share in shares if share.logits is not None]
    return Features(torch.cat([x.vectors for x in shares]), torch.cat(logits) if logits else None)


def real_vectors(
    split: Split, extractor: Extractor, described: Component, cache: FeatureCache
) -> Tensor:
    """Cache real images' features by the pixels and the weights, which a name does not pin."""

    def compute() -> dict[str, Tensor]:
        parts = map(torch.from_numpy, in_parts(split.images, IMAGES_A_READ))
        return {"vectors": torch.cat([shared_features(extractor, x).vectors for x in parts])}

    how = [EVALUATION_VERSION, described.settings(), extractor.sha256, cache.device.type]
    path = cache.cache_dir / "features" / f"{split.sha256()[:16]}-{settings_id(how)}.safetensors"
    return cached_by_all_ranks(path, "the real images' features", compute)["vectors"]


def build_extractor(
    cell: Cell, data: ImageSet, cache_dir: Path, device: torch.device, site: Site | None = None
) -> Extractor:
    return instantiate("extractor", cell.extractor, data, cache_dir, device, site=site)


class Judge:
    """This small classifier stays on the CPU, so that its features do not depend on the device."""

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
    def __call__(self, images: Images) -> Features:
        parts = (from_uint8(torch.as_tensor(part)) for part in in_parts(images, 256))
        vectors = torch.cat([self.network[:-1](part) for part in parts])
        return Features(vectors, self.network[-1](vectors))

    @torch.no_grad()
    def logits(self, images: Images) -> Tensor:
        return self.network[-1](self(images).vectors)

    def fit(self, data: ImageSet) -> None:
        classes = torch.from_numpy(data.train.labels)
        batches = Batches(data.train.images, WeakLabels.clean(classes, data.num_classes))
        optimiser = torch.optim.AdamW(self.network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_LR, total_steps=STEPS)
        for index in range(STEPS):
            batch = batches.at(index)
            loss = nn.functional.cross_entropy(self.network(batch.images), classes[batch.indices])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            if (index + 1) % 500 == 0:
                log.info("  step %d of %d", index + 1, STEPS)


def load_judge(data: ImageSet, cache_dir: Path, device: torch.device | None = None) -> Judge:
    """Train a judge once for each training set, with a fixed seed and one thread, and cache it."""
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
