"""CAD (Dufour et al., 2024): the denoiser is told how well each label fits its image.

That fit is called the coherence. Sampling asks for a coherence of 1. It departs from the released
code in two ways:

- It has EDM's network and loss, with the coherence added to the embedding.
- Each image has its own coherence. The release takes the chance of a flip, which under Sym-40% is
  the same for all images.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.diffusion.staged import Staged, require_predictor
from delta_core import Batch, DiffusionSettings, Losses, Method, Stage, Step, WeakLabels, splittable
from delta_core.diffusion.denoiser import Denoise
from delta_core.losses import denoising_loss
from delta_core.methods.diffusion import accept_augmentation
from delta_core.support.seeding import stream

FEATURES = 128
BINS = 10


class CoherenceAware(nn.Module):
    """It adds the coherence to the embedding of `network`. The default coherence is 1."""

    frequencies: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        if not isinstance(width := getattr(network, "embedding_width", None), int):
            raise ValueError("CAD needs a network with `embedding_width` and `shift`, as MLP has")
        self.network = network
        frequencies = 10_000 ** -torch.linspace(0, 1, FEATURES // 2)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.embed = nn.Sequential(nn.Linear(FEATURES, width), nn.SiLU(), nn.Linear(width, width))

    def accept_augmentation(self, inputs: int) -> None:
        accept_augmentation(self.network)

    def forward(
        self,
        scaled: Tensor,
        c_noise: Tensor,
        conditions: Tensor,
        coherence: Tensor | None = None,
        **augmentation: Tensor,
    ) -> Tensor:
        coherence = torch.ones_like(c_noise) if coherence is None else coherence
        angles = 1000 * coherence[:, None] * self.frequencies
        features = functional.layer_norm(torch.cat([angles.sin(), angles.cos()], 1), (FEATURES,))
        return self.network(scaled, c_noise, conditions, shift=self.embed(features), **augmentation)


@dataclass(frozen=True, kw_only=True)
class CoherenceSettings(DiffusionSettings):
    guidance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "guidance")


class Coherent(Staged):
    """This is CAD without a source of each image's `coherence`, which a subclass supplies."""

    takes = frozenset({"clean", "noisy"})
    Settings: ClassVar[type] = CoherenceSettings
    settings: CoherenceSettings
    coherence: Tensor

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: CoherenceSettings | None,
        stages: Mapping[str, Stage],
    ) -> None:
        super().__init__(CoherenceAware(network), labels, settings, stages)
        self.register_buffer("coherence", torch.ones(len(labels)))

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        given, coherence = batch.labels.uniform()[:, None], self.coherence[batch.indices]
        denoised = self.denoiser(noised, sigma, given, coherence=coherence, **augmentation)[:, 0]
        loss = denoising_loss(denoised, images, sigma).mean()
        return Losses({"generative": loss}, {"coherence": coherence.mean()})

    def denoiser_for(self, use: Literal["sampling", "classifying"]) -> Denoise:
        plain = super().denoiser_for(use)
        return self._guided if use == "sampling" and self.settings.guidance else plain

    def _guided(self, noised: Tensor, sigma: Tensor, conditions: Tensor) -> Tensor:
        """Return (1 + w) D(c = 1) - w D(c = 0), with the same label in both."""
        unfit = self.teacher(noised, sigma, conditions, coherence=torch.zeros_like(sigma))
        return unfit.lerp(self.teacher(noised, sigma, conditions), 1 + self.settings.guidance)


class OracleCAD(Coherent):
    """The coherence is 1 where the label is right and 0 where it is wrong."""

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: CoherenceSettings | None = None,
        *,
        label_is_right: Tensor,
    ) -> None:
        super().__init__(network, labels, settings, {})
        self.coherence.copy_(label_is_right)


@dataclass(frozen=True, kw_only=True)
class CADSettings(CoherenceSettings):
    folds: int = 2
    scale: str = "relative"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(2, math.inf, "folds")
        self.require_one_of("scale", "relative", "probability", "binned")


class CAD(Coherent):
    """Each fold's coherence comes from a classifier that was trained on the other folds."""

    Settings = CADSettings
    settings: CADSettings
    fold: Tensor

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: CADSettings | None = None,
        *,
        classifier: Stage,
    ) -> None:
        require_predictor(classifier)
        # A method on frozen features is fitted to every label, so no fold could be held out.
        if classifier.method.frozen_encoder:
            raise ValueError("its classifier must train on one fold, so it cannot be pretrained")
        folds = (settings or CADSettings()).folds
        fold = torch.randperm(len(labels), generator=stream(0, "folds")) % folds
        others = [(fold != k).nonzero()[:, 0] for k in range(folds)]
        stages = {
            f"classifier_{k}": replace(copy.deepcopy(classifier), rows=rows)
            for k, rows in enumerate(others, start=1)
        }
        super().__init__(network, labels, settings, stages)
        self.register_buffer("fold", fold)

    def after_stage(self, name: str, everything: Iterable[Batch]) -> None:
        super().after_stage(name, everything)
        s, k = self.settings, list(self.helpers).index(name)
        for batch in everything:
            logits, rows = self.helper(name, Method).predict(batch.images), batch.indices
            fit = coherence_of(logits, batch.labels, relative=s.scale == "relative")
            self.coherence[rows] = torch.where(self.fold[rows] == k, fit, self.coherence[rows])
        if s.scale == "binned" and k == s.folds - 1:
            self.coherence.copy_(binned(self.coherence))


def coherence_of(logits: Tensor, labels: WeakLabels, relative: bool) -> Tensor:
    """Return the label's probability, or 1 if it is trusted.

    If `relative`, it is divided by that of the likeliest class.
    """
    p = logits.softmax(dim=1)
    fit = (p * labels.mask).sum(dim=1) / (p.amax(dim=1) if relative else 1)
    return torch.where(labels.doubtful, fit, 1.0)


def binned(coherence: Tensor) -> Tensor:
    """Return each value's decile, from 0 to 1. Equal values share the highest of theirs."""
    ranks = torch.searchsorted(coherence.sort().values, coherence, right=True) - 1
    return (ranks * BINS // len(coherence)) / (BINS - 1)
