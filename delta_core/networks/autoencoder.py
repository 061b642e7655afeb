"""A frozen autoencoder's latents as a space that methods work in, in place of pixels.

Such a latent is a small image: Stable Diffusion's has 4 channels, and an eighth of the side.
"""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from delta_core.data.spaces import as_input
from delta_core.diffusion.denoiser import SIGMA_DATA

PIXELS_A_CALL = {"cpu": 2**16, "cuda": 2**21}  # The decoder keeps about 4 kB for each pixel.
LOCAL = "folder"  # The commands write this word for a folder, since its place may change.


class Autoencoder:
    """`name` is the folder of a diffusers `AutoencoderKL`, or its NAME or NAME@REVISION on the hub.

    An image's latent is the mean of its posterior, scaled to the spread that EDM assumes. The
    weights are loaded at their first use.
    """

    def __init__(self, name: str | Path) -> None:
        from diffusers import AutoencoderKL

        self.name = str(name)
        source, _, revision = (name, "", "") if Path(name).is_dir() else self.name.partition("@")
        if source == LOCAL:
            raise ValueError("it was trained with an autoencoder from a folder. Name that folder.")
        self._loader: Any = AutoencoderKL
        self._where = {"pretrained_model_name_or_path": source, "revision": revision or None}
        try:
            with warnings.catch_warnings(action="ignore"):
                self.config = self._loader.load_config(**self._where)
        except OSError as error:
            raise ValueError(f"cannot read the autoencoder {name}: {error}") from error
        if self.config.get("_class_name") != "AutoencoderKL":
            raise ValueError(f"{name} is not a diffusers AutoencoderKL")
        self._shrink = _shrink(self.config)

    def latent_shape(self, image_shape: Sequence[int]) -> tuple[int, ...]:
        _, height, width = image_shape
        if height % self._shrink or width % self._shrink or height < 2 * self._shrink:
            raise ValueError(
                f"the autoencoder needs a resolution that is a multiple of {self._shrink}, and at "
                f"least {2 * self._shrink}, not {height}"
            )
        return self.config["latent_channels"], height // self._shrink, width // self._shrink

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """Take grey or colour images, either uint8 or in [-1, 1]."""
        network, config = self.network.to(images.device), self.network.config
        colour = images.expand(-1, 3, -1, -1)
        parts = (as_input(part, images.device) for part in colour.split(_count(images, 1)))
        means = torch.cat([network.encode(part).latent_dist.mean for part in parts])
        return (means - (config.shift_factor or 0)) * config.scaling_factor * SIGMA_DATA

    def decode(self, latents: Tensor, channels: int = 3) -> Tensor:
        return decoded(self.network.to(latents.device), latents, channels)

    @cached_property
    def network(self) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                network, report = self._loader.from_pretrained(
                    **self._where,
                    use_safetensors=True,
                    low_cpu_mem_usage=False,
                    output_loading_info=True,
                )
        except Exception as error:  # Each of its readers raises another kind.
            raise ValueError(f"cannot load the autoencoder {self.name}: {error}") from error
        if report["missing_keys"]:
            raise ValueError(f"the weights in {self.name} lack {min(report['missing_keys'])}")
        return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)


@torch.no_grad()
def decoded(network: Any, latents: Tensor, channels: int) -> Tensor:
    """Return images in [-1, 1], which are grey if they are to have one channel."""
    config = network.config
    means = latents / (config.scaling_factor * SIGMA_DATA) + (config.shift_factor or 0)
    parts = means.split(_count(latents, _shrink(config)))
    images = torch.cat([network.decode(part).sample for part in parts]).clamp(-1, 1)
    return images.mean(dim=1, keepdim=True) if channels == 1 else images


def _shrink(config: Mapping[str, Any]) -> int:
    return int(2 ** (len(config["block_out_channels"]) - 1))


def _count(images: Tensor, scale: int) -> int:
    """Say how many go into one call, if each side grows by `scale`."""
    most = PIXELS_A_CALL.get(images.device.type, PIXELS_A_CALL["cpu"])
    return max(1, most // (images.shape[-2] * images.shape[-1] * scale**2))
