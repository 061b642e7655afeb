"""The part of a pipeline that turns latents into images. An export that needs it copies it."""

from collections.abc import Callable
from typing import Any

import torch
from diffusers import AutoencoderKL
from torch import Tensor, nn

from baselines.pretrained.feature_guide import FeatureGuide
from baselines.pretrained.painter import Painter, PaintingSettings
from delta_core.data.spaces import Projection
from delta_core.diffusion.denoiser import Denoiser
from delta_core.networks.autoencoder import decoded


class Pictures(nn.Module):
    """Samples go through a `renderer`, an `autoencoder`, or both. Each is given as its settings.

    `named` finds a class by its name.
    """

    mean: Tensor
    basis: Tensor
    scale: Tensor

    def __init__(
        self,
        named: Callable[[str], Any],
        channels: int,
        renderer: dict[str, Any] | None,
        autoencoder: dict[str, Any] | None,
    ) -> None:
        super().__init__()
        builder: Any = AutoencoderKL
        self.channels, self.painter = channels, None
        self.autoencoder = builder.from_config(autoencoder) if autoencoder else None
        if renderer:
            shape, (width, dims) = tuple(renderer["shape"]), renderer["basis_shape"]
            self.denoiser = Denoiser(
                named(renderer["network"])(shape, dims, **renderer["arguments"])
            )
            guide = FeatureGuide(**renderer["guide"]) if renderer["guide"] else None
            self.painter = Painter(guide, shape, PaintingSettings(**renderer["how"]), (width, dims))
            # This projection is the samples', which may differ from the renderer's own.
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("basis", torch.zeros(width, renderer["sample_dims"]))
            self.register_buffer("scale", torch.zeros(()))

    def forward(self, samples: Tensor, noise: Tensor) -> Tensor:
        """A sample's starting `noise` seeds its picture's."""
        if self.painter:
            features = Projection(self.mean, self.basis, self.scale).features(samples)
            samples = self.painter(self.denoiser, features, noise)
        if self.autoencoder:
            return decoded(self.autoencoder, samples, self.channels)
        return samples.clamp(-1, 1)
