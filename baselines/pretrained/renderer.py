"""A renderer: a diffusion model that draws an image from a frozen encoder's features of it.

It needs no labels, so one serves every method that generates such features (Li et al. 2024).
Noise on the condition keeps it from looking a small set's images up. A transformer learns sooner if
its early tokens are aligned with the encoder's own (Yu et al. 2025), and if some of its tokens skip
the middle blocks (Krause et al. 2025).
"""

import math
from dataclasses import asdict, dataclass, fields
from typing import ClassVar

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
    """The renderers' files explain these."""

    side: int = 168
    dims: int = 64
    condition_noise: float = 1.0
    condition_dropout: float = 0.1
    sigma_scale: float = 3.0
    flips: bool = False
    alignment_weight: float = 0.0
    skipped_share: float = 0.0

    def __post_init__(self) -> None:
        DiffusionSettings.__post_init__(self)
        PaintingSettings.__post_init__(self)
        self.require_positive("side", "dims", "sigma_scale")
        self.require_between(0, math.inf, "condition_noise", "alignment_weight")
        self.require_between(0, 0.9, "condition_dropout", "skipped_share")
        if self.flips and self.alignment_weight:
            raise ValueError("flips would move the tokens that alignment_weight aligns")


class Renderer(DiffusionMethod):
    """`guide` is the unconditional U-Net that a `FeatureGuide` is to read."""

    takes = LABEL_KINDS
    favours_labelled = False
    condition_setting = "dims"
    can_sample = can_predict = has_shared_sampler = False  # It knows no classes.
    can_split = True  # Its guide has dropout, but takes no part in a step.
    Settings: ClassVar[type] = RendererSettings
    settings: RendererSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: RendererSettings | None = None,
        *,
        image_shape: tuple[int, ...],
        encoder: ModelFiles,
        guide: ModelFiles | None = None,
    ) -> None:
        super().__init__(network, labels, settings)
        s = self.settings
        if s.dims >= len(labels):
            raise ValueError(f"dims={s.dims} needs more training images than {len(labels)}")
        self.encoder = ImageEncoder(encoder, s.side)
        self.encoders: dict[str, Encoder] = {"condition": self.encoder}
        self.aligner = nn.Sequential()
        if (s.alignment_weight or s.skipped_share) and not isinstance(network, DiT):
            raise ValueError("alignment_weight and skipped_share need the network DiT")
        if isinstance(network, DiT) and s.alignment_weight:
            side, width = min(MOST_ALIGNED_A_SIDE, *network.grid), network.embedding_width
            self.encoders["patches"] = PatchEncoder(encoder, side)
            self.aligner = nn.Sequential(
                nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, PATCH_DIMS)
            )
            self._patches = torch.zeros(side**2, PATCH_DIMS).expand(len(labels), -1, -1)
        how = PaintingSettings(**{x.name: getattr(s, x.name) for x in fields(PaintingSettings)})
        steering = self._guide(guide, image_shape) if guide else None
        self.painter = Painter(steering, tuple(image_shape), how, (0, s.dims))
        self.painter.register_load_state_dict_pre_hook(take_shapes)  # type: ignore[no-untyped-call]
        # A step's memory is measured before any feature is known.
        self._conditions = torch.zeros(len(labels), s.dims)

    def _guide(self, files: ModelFiles, image_shape: tuple[int, ...]) -> FeatureGuide:
        unet = FrozenUNet(files)
        if unet.image_shape != tuple(image_shape):
            raise ValueError(f"its guide, {files.name}, is for other images. Write guide=null.")
        self.encoders["guide"] = NoisedFeatures(unet, GUIDE_DRAWS, LEAST_SIGMA, MOST_SIGMA)
        guide = FeatureGuide(*unet.described(), self.settings.dims)
        guide.unet.network.load_state_dict(unet.load().state_dict())
        return guide

    def before_training(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        """A resumed run keeps its projection and its guide."""
        painter, device = self.painter, self.log_prior.device
        features, is_new = features_of(self.encoder).cpu(), not painter.scale
        if is_new:
            fitted = Projection.fit(features, self.settings.dims, CONDITION_RMS)
            for name, tensor in asdict(fitted).items():
                setattr(painter, name, tensor.to(device))
        self._conditions = painter.conditions(features.to(device))
        if "patches" in self.encoders:
            self._patches = features_of(self.encoders["patches"]).to(device)
        if is_new and painter.guide:
            noised = features_of(self.encoders["guide"]).to(device)
            painter.guide.fit(noised, self._conditions, seed)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        s, images, rng = self.settings, batch.images, step.generator("renderer")

        def uniform(*shape: int) -> Tensor:
            drawn = step.draw(len(images), lambda count: torch.rand(count, *shape, generator=rng))
            return to_device(drawn, images.device)

        if s.flips:
            images = torch.where(per_image(uniform() < 0.5, images), images.flip(-1), images)
        wanted = _rows(self._conditions, batch)
        spread = s.condition_noise * CONDITION_RMS * uniform(1)
        wanted = wanted + spread * draws.normal_like(wanted, step, rng)
        wanted = (wanted * (uniform(1) >= s.condition_dropout))[:, None]
        noised, sigma = draws.add_noise(images, step, scale=s.sigma_scale)
        if not isinstance(network := self.denoiser.network, DiT):
            denoised = self.denoiser(noised, sigma, wanted)[:, 0]
            return Losses({"generative": denoising_loss(denoised, images, sigma).mean()})

        tokens, kept = math.prod(network.grid), None
        if s.skipped_share and step.progress < 1 - WHOLE_SHARE:
            kept = uniform(tokens).argsort(dim=1)[:, round(s.skipped_share * tokens) :]
        output, early, _ = network.with_features(*network_inputs(noised, sigma), wanted, kept=kept)
        denoised = denoised_from(output, noised, sigma)[:, 0]
        terms = {"generative": denoising_loss(denoised, images, sigma).mean()}
        if s.alignment_weight:
            distance = self._misalignment(early.mT.unflatten(2, network.grid), batch)
            terms["alignment"] = s.alignment_weight * distance
        return Losses(terms)

    def _misalignment(self, planes: Tensor, batch: Batch) -> Tensor:
        """Return one less the mean cosine between the tokens and the encoder's patches."""
        patches = _rows(self._patches, batch)
        pooled = functional.adaptive_avg_pool2d(planes, math.isqrt(patches.shape[1]))
        guess = self.aligner(pooled.flatten(2).mT).float()
        return 1 - functional.cosine_similarity(guess, patches, dim=2).mean()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        trained = [*self.denoiser.parameters(), *self.aligner.parameters()]
        return [torch.optim.Adam(trained, lr=self.settings.lr, fused=True)]

    def compile_networks(self) -> None:
        """A transformer's blocks are compiled one by one, since `losses` looks between them."""
        network = self.denoiser.network
        for part in network.blocks if isinstance(network, DiT) else [self.denoiser]:
            part.compile()

    def draw(self, features: Tensor, keys: Tensor) -> Tensor:
        """Draw for each row of the encoder's features, with noise that a row of `keys` seeds."""
        return self.painter(self.teacher, features, keys)

    def evaluated_tensors(self) -> dict[str, Tensor]:
        return super().evaluated_tensors() | self.painter.state_dict(prefix="painter.")


def _rows(table: Tensor, batch: Batch) -> Tensor:
    return table[batch.indices.to(table.device)].to(batch.images.device)
