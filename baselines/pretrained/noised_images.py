"""What a frozen U-Net sees in a noised image, and a head that reads it."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from delta_core.diffusion.denoiser import per_image
from delta_core.networks.diffusers_unet import ddpm_log_sigmas

# A head learns this range of noise levels. Below it, what an image shows is settled.
LEAST_SIGMA, MOST_SIGMA = 0.3, 12.0


class _EnoughError(Exception):
    """The layers after the last tap are not needed."""


def tapped_block(config: Mapping[str, Any]) -> int:
    """Early in the decoder a head is right far more often than on the encoder's features."""
    return max(0, len(config["block_out_channels"]) // 2 - 1)


def feature_width(config: Mapping[str, Any]) -> int:
    width = config["block_out_channels"][::-1][tapped_block(config)]
    return int(width * (config.get("layers_per_block", 2) + 1))


class TappedUNet(nn.Module):
    """It freezes an unconditional `UNet2DModel`, whose scheduler has the config `schedule`."""

    def __init__(self, network: Any, schedule: Mapping[str, Any]) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        self._log_sigmas = ddpm_log_sigmas(schedule)
        self._predicts_v = schedule.get("prediction_type") == "v_prediction"

    def denoise(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """Return D(x, sigma), and the features of the same pass."""
        output, features = self._run(x, sigma, whole=True)
        level = per_image(sigma, x)
        if not self._predicts_v:
            return x - level * output, features
        return (x / (1 + level**2).sqrt() - level * output) / (1 + level**2).sqrt(), features

    def features(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self._run(x, sigma, whole=False)[1]

    def _run(self, x: Tensor, sigma: Tensor, whole: bool) -> tuple[Tensor, Tensor]:
        network, taps = self.network.to(x.device), []
        layers = network.up_blocks[tapped_block(network.config)].resnets

        def tap(layer: nn.Module, inputs: object, output: Tensor) -> None:
            taps.append(output.mean(dim=(2, 3)))
            if layer is layers[-1] and not whole:
                raise _EnoughError

        # DDPM's step is a float here, interpolated in ln sigma.
        steps = np.interp(sigma.log().cpu(), self._log_sigmas, np.arange(len(self._log_sigmas)))
        scaled = x / per_image(1 + sigma**2, x).sqrt()
        output = scaled = scaled.contiguous(memory_format=torch.channels_last)
        with ExitStack() as hooks, suppress(_EnoughError):
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(tap))
            output = network(scaled, torch.from_numpy(steps).to(x)).sample
        return output, torch.cat(taps, dim=1)


class NoiseAwareHead(nn.Module):
    """Maps the U-Net's features to logits or to a vector, modulated by ln sigma."""

    mean: Tensor
    std: Tensor

    def __init__(self, inputs: int, outputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("std", torch.ones(inputs))
        self.hidden = nn.Sequential(
            nn.LayerNorm(inputs), nn.Dropout(dropout), nn.Linear(inputs, width)
        )
        self.level = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, 2 * width))
        self.output = nn.Sequential(nn.SiLU(), nn.Dropout(dropout), nn.Linear(width, outputs))

    def forward(self, features: Tensor, log_sigma: Tensor) -> Tensor:
        scale, shift = self.level(log_sigma[:, None]).chunk(2, dim=1)
        hidden = self.hidden((features - self.mean) / self.std)
        return self.output(hidden * (1 + scale) + shift).float()
