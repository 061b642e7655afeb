"""A frozen, unconditional diffusers U-Net as an EDM denoiser, and its features of noised images."""

import hashlib
import math
import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from baselines.pretrained.encoder import resized
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.noised_images import TappedUNet, feature_width
from delta_core.diffusion.denoiser import per_image
from delta_core.support.seeding import stream

VERSION = 1  # Raising this discards the cached features.


class UNetFiles:
    """The files must hold a `UNet2DModel` that was trained on DDPM's discrete schedule."""

    def __init__(self, files: ModelFiles) -> None:
        files.require("diffusers")
        self.files = files
        self._subfolder = "unet" if (files.folder / "unet").is_dir() else ""
        config = self.config = files.config(f"{self._subfolder or '.'}/config.json")
        schedule = files.config("scheduler_config.json")
        self.schedule = schedule or files.config("scheduler/scheduler_config.json")
        conditional = config.get("num_class_embeds") or config.get("class_embed_type")
        if config.get("_class_name") != "UNet2DModel" or conditional:
            raise ValueError(f"{files.name} is not an unconditional diffusers UNet2DModel")
        parts, channels = files.config("model_index.json"), config.get("in_channels", 3)
        if channels not in (1, 3) or any("vae" in name for name in parts):
            raise ValueError(f"{files.name} denoises an autoencoder's latents, and not pixels")
        if config.get("out_channels", 3) != channels:
            raise ValueError(
                f"{files.name} returns other channels than it takes, as one that learns its "
                "variance does. Name one that does not, such as google/ddpm-cifar10-32."
            )
        predicts = self.schedule.get("prediction_type", "epsilon")
        if "beta_schedule" not in self.schedule or predicts not in (
            "epsilon",
            "v_prediction",
        ):
            raise ValueError(
                f"{files.name} needs a scheduler_config.json with DDPM's betas, and must predict "
                "the noise or v. Save the whole pipeline, not the U-Net alone."
            )
        size: Any = config.get("sample_size")
        height, width = size if isinstance(size, list) else (size, size)
        self.image_shape = (channels, height, width)

    def described(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return its config and its scheduler's. Keys that start with _ say who saved them."""
        config, schedule = (
            {key: x for key, x in one.items() if not key.startswith("_")}
            for one in (self.config, self.schedule)
        )
        return config, schedule

    def load(self) -> Any:
        from diffusers import UNet2DModel
        from diffusers.utils import logging

        loader: Any = UNet2DModel
        logging.set_verbosity_error()
        try:
            with warnings.catch_warnings(action="ignore"):
                network, report = loader.from_pretrained(
                    self.files.folder / self._subfolder,
                    use_safetensors=True,
                    low_cpu_mem_usage=False,
                    output_loading_info=True,
                )
        except Exception as error:  # Each of its readers raises another kind.
            raise self.files.unreadable(error) from error
        if report["missing_keys"]:
            raise self.files.unreadable(f"its weights lack {min(report['missing_keys'])}")
        return network


class FrozenUNet(UNetFiles):
    """It loads at its first use."""

    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        self.feature_width = feature_width(self.config)

    def denoise(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """Return D(x, sigma), and the features of the same pass."""
        return self._tapped.denoise(x, sigma)

    def features(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self._tapped.features(x, sigma)

    def fingerprint(self, *settings: object) -> str:
        patterns = ["config.json", "*scheduler_config.json", "diffusion*.safetensors"]
        patterns += [f"*/{pattern}" for pattern in patterns]
        return self.files.fingerprint(patterns, VERSION, *settings)

    @cached_property
    def _tapped(self) -> TappedUNet:
        return TappedUNet(self.load(), self.schedule)


class NoisedFeatures:
    """This `Encoder` gives each image a row for each draw: ln sigma, then the U-Net's features.

    The noise is seeded by the image's pixels, so one cache serves every annotation and seed.
    """

    def __init__(self, unet: FrozenUNet, draws: int, least_sigma: float, most_sigma: float) -> None:
        self.unet, self.draws, self._range = unet, draws, (least_sigma, most_sigma)
        self.name, self.side = unet.files.name, unet.image_shape[-1]

    @cached_property
    def key(self) -> str:
        return self.unet.fingerprint(self.draws, self._range)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        clean = resized(images / 127.5 - 1, self.side)
        channels = self.unet.image_shape[0]
        clean = clean.mean(dim=1, keepdim=True) if channels == 1 else clean.expand(-1, 3, -1, -1)
        drawn = [self._draw(image) for image in images.cpu()]
        log_sigma, noise = (torch.cat(parts).to(clean) for parts in zip(*drawn, strict=True))
        views = [clean.flip(-1) if draw % 2 else clean for draw in range(self.draws)]
        noised = torch.stack(views, dim=1).flatten(0, 1) + per_image(log_sigma.exp(), noise) * noise
        rows = torch.cat([log_sigma[:, None], self.unet.features(noised, log_sigma.exp())], dim=1)
        return rows.unflatten(0, (len(images), self.draws))

    def _draw(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Draw one level from each of `draws` equal slices of the range of ln sigma."""
        rng = stream(0, "noised", hashlib.sha256(image.contiguous().numpy().tobytes()).hexdigest())
        low, high = map(math.log, self._range)
        slices = torch.randperm(self.draws, generator=rng) + torch.rand(self.draws, generator=rng)
        noise = torch.randn(self.draws, *self.unet.image_shape, generator=rng)
        return low + (high - low) * slices / self.draws, noise
