"""A renderer: a diffusion model that draws an image from a frozen encoder's features of it.

It needs no labels, so one serves every method that generates such features (Li et al. 2024).
Noise on the condition keeps it from looking a small set's images up. A transformer learns sooner if
its early tokens are aligned with the encoder's own (Yu et al. 2025), and if some of its tokens skip
the middle blocks (Krause et al. 2025).
"""

import math
from dataclasses import asdict, dataclass, fields
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.pretrained.encoder import PATCH_DIMS, ImageEncoder, PatchEncoder
from baselines.pretrained.feature_guide import FeatureGuide
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.noised_images import LEAST_SIGMA, MOST_SIGMA
from baselines.pretrained.painter import CONDITION_RMS, Painter, PaintingSettings
from baselines.pretrained.probe import take_shapes
from baselines.pretrained.unet import FrozenUNet, NoisedFeatures
from delta_core import (
    LABEL_KINDS,
    Batch,
    DiffusionMethod,
    DiffusionSettings,
    DiT,
    Encoder,
    Losses,
    Step,
    WeakLabels,
    splittable,
)
from delta_core.data.spaces import Projection
from delta_core.diffusion.denoiser import denoised_from, network_inputs, per_image
from delta_core.losses import denoising_loss
from delta_core.methods import draws
from delta_core.methods.encoders import FeaturesOf
from delta_core.support.devices import to_device

MOST_ALIGNED_A_SIDE = 8  # A larger grid of tokens is averaged down to this, for a small cache.
WHOLE_SHARE = 0.1  # In this last share of the steps no token skips, as none does in sampling.
GUIDE_DRAWS = 2  # The guide learns from this many noised copies of each image.


@dataclass(frozen=True, kw_only=True)
class RendererSettings(DiffusionSettings, PaintingSettings):
    """The renderers' files explain these and their subclasses' settings."""

    side: int = 168
    dims: int = 64
    condition_noise: float = 1.0
    condition_dropout: float = 0.1
    sigma_scale: float = 3.0

    def __post_init__(self) -> None:
        DiffusionSettings.__post_init__(self)
        PaintingSettings.__post_init__(self)
        self.require_positive("side", "dims", "sigma_scale")
        self.require_between(0, math.inf, "condition_noise")
        self.require_between(0, 0.9, "condition_dropout")


@dataclass(frozen=True, kw_only=True)
class UNetRendererSettings(RendererSettings):
    lr: float = 0.00002
    flips: bool = True


@dataclass(frozen=True, kw_only=True)
class DiTRendererSettings(RendererSettings):
    lr: float = 0.0005
    sigma_scale: float = 2.0
    alignment_weight: float = 0.25
    skipped_share: float = 0.5
    sampler_steps: int = 16
    guidance: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "alignment_weight")
        self.require_between(0, 0.9, "skipped_share")


class Renderer(DiffusionMethod):
    """The base of the renderers. `encoders` are the frozen networks whose features it trains on."""

    takes = LABEL_KINDS
    favours_labelled = False
    condition_setting = "dims"
    can_sample = can_predict = has_shared_sampler = False  # It knows no classes.
    can_split = True  # A guide has dropout, but takes no part in a step.
    settings: RendererSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: RendererSettings | None = None,
        *,
        image_shape: tuple[int, ...],
        encoder: ModelFiles,
    ) -> None:
        super().__init__(network, labels, settings)
        s = self.settings
        if s.dims >= len(labels):
            raise ValueError(f"dims={s.dims} needs more training images than {len(labels)}")
        self.encoder = ImageEncoder(encoder, s.side)
        self.encoders: dict[str, Encoder] = {"condition": self.encoder}
        how = PaintingSettings(**{x.name: getattr(s, x.name) for x in fields(PaintingSettings)})
        self.painter = Painter(None, tuple(image_shape), how, (0, s.dims))
        self.painter.register_load_state_dict_pre_hook(take_shapes)  # type: ignore[no-untyped-call]
        # A step's memory is measured before any feature is known.
        self._conditions = torch.zeros(len(labels), s.dims)

    def before_training(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        """A resumed run keeps its projection and its guide."""
        painter, device = self.painter, self.log_prior.device
        features, is_new = features_of(self.encoder).cpu(), not painter.scale
        if is_new:
            fitted = Projection.fit(features, self.settings.dims, CONDITION_RMS)
            for name, tensor in asdict(fitted).items():
                setattr(painter, name, tensor.to(device))
        self._conditions = painter.conditions(features.to(device))
        if is_new and painter.guide:
            noised = features_of(self.encoders["guide"]).to(device)
            painter.guide.fit(noised, self._conditions, seed)

    def conditions(self, batch: Batch, step: Step, rng: torch.Generator) -> Tensor:
        """Return B x 1 x dims conditions, each with noise of a random size, and some zeroed."""
        s, wanted = self.settings, _rows(self._conditions, batch)
        spread = s.condition_noise * CONDITION_RMS * _uniform(batch, step, rng, 1)
        wanted = wanted + spread * draws.normal_like(wanted, step, rng)
        return (wanted * (_uniform(batch, step, rng, 1) >= s.condition_dropout))[:, None]

    def draw(self, features: Tensor, keys: Tensor) -> Tensor:
        """Draw for each row of the encoder's features, with noise that a row of `keys` seeds."""
        return self.painter(self.teacher, features, keys)

    def evaluated_tensors(self) -> dict[str, Tensor]:
        return super().evaluated_tensors() | self.painter.state_dict(prefix="painter.")


class UNetRenderer(Renderer):
    """`guide` is the unconditional U-Net that a `FeatureGuide` is to read."""

    Settings: ClassVar[type] = UNetRendererSettings
    settings: UNetRendererSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: UNetRendererSettings | None = None,
        *,
        image_shape: tuple[int, ...],
        encoder: ModelFiles,
        guide: ModelFiles | None = None,
    ) -> None:
        super().__init__(network, labels, settings, image_shape=image_shape, encoder=encoder)
        if guide is None:
            return
        if (unet := FrozenUNet(guide)).image_shape != tuple(image_shape):
            raise ValueError(f"its guide, {guide.name}, is for other images. Set it to null.")
        self.encoders["guide"] = NoisedFeatures(unet, GUIDE_DRAWS, LEAST_SIGMA, MOST_SIGMA)
        self.painter.guide = FeatureGuide(*unet.described(), self.settings.dims)
        self.painter.guide.unet.network.load_state_dict(unet.load().state_dict())

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, rng = batch.images, step.generator("renderer")
        if self.settings.flips:
            is_mirrored = per_image(_uniform(batch, step, rng) < 0.5, images)
            images = torch.where(is_mirrored, images.flip(-1), images)
        noised, sigma = draws.add_noise(images, step, scale=self.settings.sigma_scale)
        denoised = self.denoiser(noised, sigma, self.conditions(batch, step, rng))[:, 0]
        return Losses({"generative": denoising_loss(denoised, images, sigma).mean()})


class DiTRenderer(Renderer):
    Settings: ClassVar[type] = DiTRendererSettings
    settings: DiTRendererSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: DiTRendererSettings | None = None,
        *,
        image_shape: tuple[int, ...],
        encoder: ModelFiles,
    ) -> None:
        if not isinstance(network, DiT):
            raise ValueError(f"its network must be a DiT, not {type(network).__name__}")
        super().__init__(network, labels, settings, image_shape=image_shape, encoder=encoder)
        side, width = min(MOST_ALIGNED_A_SIDE, *network.grid), network.embedding_width
        self.encoders["patches"] = PatchEncoder(encoder, side)
        self.aligner = nn.Sequential(
            nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, PATCH_DIMS)
        )
        self._patches = torch.zeros(side**2, PATCH_DIMS).expand(len(labels), -1, -1)

    @property
    def dit(self) -> DiT:
        return cast(DiT, self.denoiser.network)

    def before_training(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        super().before_training(features_of, labels, seed)
        self._patches = features_of(self.encoders["patches"]).to(self.log_prior.device)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        s, images, rng = self.settings, batch.images, step.generator("renderer")
        conditions, tokens, kept = self.conditions(batch, step, rng), math.prod(self.dit.grid), None
        if s.skipped_share and step.progress < 1 - WHOLE_SHARE:
            kept = _uniform(batch, step, rng, tokens).argsort()[
                :, round(s.skipped_share * tokens) :
            ]
        noised, sigma = draws.add_noise(images, step, scale=s.sigma_scale)
        inputs = *network_inputs(noised, sigma), conditions
        output, early, _ = self.dit.with_features(*inputs, kept=kept)
        generative = denoising_loss(denoised_from(output, noised, sigma)[:, 0], images, sigma)
        alignment = s.alignment_weight * self._misalignment(early, batch)
        return Losses({"generative": generative.mean(), "alignment": alignment})

    def _misalignment(self, tokens: Tensor, batch: Batch) -> Tensor:
        """Return one less the mean cosine between the tokens and the encoder's patches."""
        planes, patches = tokens.mT.unflatten(2, self.dit.grid), _rows(self._patches, batch)
        # On a GPU, adaptive pooling has no deterministic gradient, but its matrices have.
        down, across = (
            functional.adaptive_avg_pool1d(planes.new_ones(n).diag(), math.isqrt(patches.shape[1]))
            for n in self.dit.grid
        )
        pooled = down.T @ planes @ across
        guess = self.aligner(pooled.flatten(2).mT).float()
        return 1 - functional.cosine_similarity(guess, patches, dim=2).mean()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        trained = [*self.denoiser.parameters(), *self.aligner.parameters()]
        return [torch.optim.Adam(trained, lr=self.settings.lr, fused=True)]

    def compile_networks(self) -> None:
        """The blocks are compiled one by one, since `losses` looks between them."""
        for block in self.dit.blocks:
            block.compile()


def _uniform(batch: Batch, step: Step, rng: torch.Generator, *shape: int) -> Tensor:
    drawn = step.draw(len(batch.images), lambda count: torch.rand(count, *shape, generator=rng))
    return to_device(drawn, batch.images.device)


def _rows(table: Tensor, batch: Batch) -> Tensor:
    return table[batch.indices.to(table.device)].to(batch.images.device)
