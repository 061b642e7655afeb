"""Pictures of latents, drawn from pure noise by a frozen unconditional U-Net, with no training.

At each guided step the encoder looks at the denoised image, and the noisy one moves up the gradient
of its agreement with the latent. That gradient goes through the U-Net too, which turns it into a
change of shape: the encoder's own gradient paints coloured texture. Some images settle on the wrong
object early and never leave it, so a poor match is drawn again from new noise, and the best stays.

A picture shows what a latent holds, such as its class. It is no reconstruction of a photograph.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.unet import FrozenUNet
from delta_core.data.spaces import Projection
from delta_core.support.checks import CheckedSettings
from delta_core.support.devices import autocasting
from delta_core.support.seeding import stream


@dataclass(frozen=True, kw_only=True)
class DrawingSettings(CheckedSettings):
    """These were chosen for google/ddpm-cifar10-32 and 64 components of DINOv2-small."""

    guided_steps: int = 14
    plain_steps: int = 3  # These only sharpen, at a quarter of a guided step's cost.
    first_sigma: float = 3.0  # Above it, the denoised image is too blurred for the encoder.
    last_guided_sigma: float = 0.55  # Below it, the class is settled.
    last_sigma: float = 0.06
    # This is a guided step's root mean square at sigma 1. More burns the contrast.
    push: float = 0.12
    push_power: float = 0.7  # The push grows as this power of sigma.
    churn: float = 4.0  # A guided step keeps (next sigma / sigma)^churn of its noise. DDPM's is 1.
    emphasis: float = 0.33  # Component k has the weight k^-emphasis.
    attempts: int = 2  # One latent is drawn at most this often.
    good_match: float = 0.78  # A weighted cosine this high needs no further attempt.

    def __post_init__(self) -> None:
        self.require_positive("guided_steps", "plain_steps", "attempts")
        self.require_positive("first_sigma", "last_guided_sigma", "last_sigma")
        self.require_between(self.last_sigma, self.first_sigma, "last_guided_sigma")
        self.require_between(0, math.inf, "push", "push_power", "churn", "emphasis")
        self.require_between(-1, 1, "good_match")

    def sigmas(self) -> list[float]:
        """Return a noise level for each step, descending, and a final 0."""
        guided = _geometric(self.first_sigma, self.last_guided_sigma, self.guided_steps)
        plain = _geometric(self.last_guided_sigma, self.last_sigma, self.plain_steps + 1)
        return [*guided, *plain[1:], 0.0]


@torch.no_grad()
def draw(
    unet: FrozenUNet,
    encoder: ImageEncoder,
    projection: Projection,
    latents: Tensor,
    seeds: Sequence[int],
    autocast: torch.dtype | None = None,
    settings: DrawingSettings = DrawingSettings(),
) -> Tensor:
    """Draw an image in [-1, 1] for each of N x 1 x 1 x D latents, each from its own seed.

    Only a latent's direction counts. A whole pass of both networks is kept for the gradient, so
    give a few latents at a time.
    """
    if len(seeds) != len(latents):
        raise ValueError(f"{len(latents)} latents need as many seeds, not {len(seeds)}")
    _check(projection, latents, seeds)
    artist = _Artist(unet, encoder, projection, autocast, settings)
    rows, streams = latents.flatten(1).float(), [stream(int(seed), "drawing") for seed in seeds]
    images, best = rows.new_zeros(len(rows), *unet.image_shape), rows.new_full([len(rows)], -2.0)
    for _ in range(settings.attempts):
        if not (poor := (best < settings.good_match).nonzero().flatten().tolist()):
            break
        drawn = artist.sample(rows[poor], [streams[index] for index in poor])
        for index, image, match in zip(poor, drawn, artist.match(drawn, rows[poor]), strict=True):
            if match > best[index]:
                images[index], best[index] = image, match
    return images


def _check(projection: Projection, latents: Tensor, seeds: Sequence[int]) -> None:
    if len(seeds) != len(latents):
        raise ValueError(f"{len(latents)} latents need as many seeds, not {len(seeds)}")
    if (dims := projection.basis.shape[1]) != latents.shape[-1]:
        raise ValueError(f"the projection has {dims} dimensions, not {latents.shape[-1]}")
    if not latents.isfinite().all():
        raise ValueError("a latent that is not finite cannot be drawn")


@dataclass(frozen=True)
class _Artist:
    """Its latents are N x D rows."""

    unet: FrozenUNet
    encoder: ImageEncoder
    projection: Projection
    autocast: torch.dtype | None
    settings: DrawingSettings

    def sample(self, latents: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
        s, sigmas = self.settings, self.settings.sigmas()
        shape = (len(sigmas), *self.unet.image_shape)
        noise = torch.stack([torch.randn(shape, generator=rng) for rng in streams], 1).to(latents)
        x = sigmas[0] * noise[0]
        for step, (sigma, sigma_next) in enumerate(pairwise(sigmas)):
            if step < s.guided_steps:
                denoised, uphill = self._look(x, sigma, latents, step)
                x = _descend(x, denoised, sigma, sigma_next, s.churn, noise[step + 1])
                x = x + s.push * sigma**s.push_power * uphill
            else:
                x = _descend(x, self._denoise(x, sigma), sigma, sigma_next, 0, noise[step + 1])
        return x

    def match(self, images: Tensor, latents: Tensor) -> Tensor:
        weights = self._weights(latents)
        return functional.cosine_similarity(self._encode(images) * weights, latents * weights)

    def _look(self, x: Tensor, sigma: float, latents: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Return the denoised images, and a direction uphill for each `x`, of unit size."""
        # On a CPU, fused attention's backward pass in bfloat16 is slower than the plain one.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            denoised = self._denoise(x := x.detach().requires_grad_(), sigma)
            agreement = self._encode(_view(denoised, step)) * latents * self._weights(latents)
            (gradient,) = torch.autograd.grad(agreement.sum(), x)
        unit = functional.normalize(gradient.flatten(1)).view(x.shape)
        return denoised.detach(), unit * math.sqrt(x[0].numel())

    def _denoise(self, x: Tensor, sigma: float) -> Tensor:
        with autocasting(x.device, self.autocast):
            return self.unet.denoise(x, x.new_full((len(x),), sigma))[0]

    def _encode(self, images: Tensor) -> Tensor:
        with autocasting(images.device, self.autocast):
            features = self.encoder.differentiable(images / 2 + 0.5)
        return self.projection.encode(features.to(self.projection.mean)).flatten(1).to(images)

    def _weights(self, latents: Tensor) -> Tensor:
        """They favour the first components, which hold most of the class."""
        ranks = torch.arange(1.0, latents.shape[1] + 1, device=latents.device)
        return ranks**-self.settings.emphasis


def _view(images: Tensor, step: int) -> Tensor:
    """Each step shifts and mirrors differently, so a pattern that fools one view gains little."""
    height, width = images.shape[-2:]
    top, left = 2 * step % 3, (step // 3 + step) % 3  # This goes through all nine shifts in turn.
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    shifted = padded[..., top : top + height, left : left + width]
    return shifted.flip(-1) if step % 2 else shifted


def _descend(
    x: Tensor, denoised: Tensor, sigma: float, sigma_next: float, churn: float, noise: Tensor
) -> Tensor:
    """Step to `sigma_next`, and swap some noise for new. A churn of 0 is Euler's step."""
    denoised, ratio = denoised.clamp(-1, 1), sigma_next / sigma
    kept = ratio**churn
    return denoised + ratio * kept * (x - denoised) + sigma_next * math.sqrt(1 - kept**2) * noise


def _geometric(first: float, last: float, count: int) -> list[float]:
    return [first * (last / first) ** (index / max(1, count - 1)) for index in range(count)]
