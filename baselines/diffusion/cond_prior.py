"""A learned prior for each class (Beckham, 2022): the diffusion ends near an image of the class.

It builds on CDiffuSE (Lu et al., 2022). Each class has a learned image y, of norm at most 1. The
forward process moves the mean from the training image towards y. Sampling starts near y, and the
network sees the class only as y. It does not classify. It departs from Beckham's report in these
ways:

- One step's variance is `delta_t - rho_t^2 alpha_t delta_(t-1)`. The report lacks the minus sign.
- The reverse variance is that times `delta_(t-1) / delta_t`. The report inverts the ratio.
- Noise is scaled by the standard deviation. The report's notebook scales it by the variance.
- All reverse steps are taken. The report leaves out the last.
- It has the profile's network and budget, under EDM's preconditioning.
"""

import math
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.diffusion.interpolating import diffuse, make_process, reverse
from delta_core import (
    Batch,
    DiffusionMethod,
    DiffusionSettings,
    Inference,
    Losses,
    Method,
    Step,
    WeakLabels,
    splittable,
)
from delta_core.diffusion.denoiser import Denoiser, per_image
from delta_core.labels import one_hot
from delta_core.methods import draws
from delta_core.methods.diffusion import accept_augmentation
from delta_core.methods.exhibits import Curves, Exhibit, Sheet
from delta_core.support.devices import autocasting, to_device
from delta_core.support.seeding import stream

STEPS_A_DRAW = 20  # The sampler draws an image's noise for this many steps at once.
TRAJECTORY_ROWS = 6


@dataclass(frozen=True, kw_only=True)
class CondPriorSettings(DiffusionSettings):
    tau: float = 0.7
    timesteps: int = 200
    first_beta: float = 1e-4
    last_beta: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "tau")
        self.require_between(2, math.inf, "timesteps")
        if not (0 < self.first_beta < 1 and 0 < self.last_beta < 1):
            raise ValueError("first_beta and last_beta are variances: above 0 and below 1")


class BesideClassImage(nn.Module):
    """`network` gets the class only as a learned image, in as many further channels."""

    def __init__(self, network: nn.Module, image_shape: Sequence[int], num_classes: int) -> None:
        super().__init__()
        self.network = network
        self.class_images = nn.Parameter(torch.randn(num_classes, *image_shape))
        self.limit_norms()

    @torch.no_grad()
    def limit_norms(self) -> None:
        self.class_images.renorm_(p=2, dim=0, maxnorm=1)

    def accept_augmentation(self, inputs: int) -> None:
        accept_augmentation(self.network)

    def class_image(self, given: Tensor) -> Tensor:
        with autocasting(given.device, None):
            return torch.tensordot(given, self.class_images, dims=1)

    def forward(
        self, scaled: Tensor, c_noise: Tensor, conditions: Tensor, **augmentation: Tensor
    ) -> Tensor:
        both = torch.cat([scaled, self.class_image(conditions[:, 0])], dim=1)
        output = self.network(both, c_noise, torch.zeros_like(conditions), **augmentation)
        return output[:, :, : scaled.shape[1]]


class CondPrior(DiffusionMethod):
    takes = frozenset({"clean"})
    Settings = CondPriorSettings
    settings: CondPriorSettings
    predict = Method.predict  # Eq. 8's classifier assumes a process that ignores the class.

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: CondPriorSettings | None = None,
        *,
        image_shape: Sequence[int],
    ) -> None:
        network = BesideClassImage(network, image_shape, labels.num_classes)
        super().__init__(network, labels, settings)
        s = self.settings
        self.beta = torch.linspace(s.first_beta, s.last_beta, s.timesteps, dtype=torch.double)
        self.process = make_process(self.beta, torch.linspace(0, s.tau, s.timesteps).double())

    @staticmethod
    def network_image_shape(image_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (2 * image_shape[0], *image_shape[1:])

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        rng, p, given = step.generator("noise"), self.process, batch.labels.uniform()
        index = step.draw(len(images), lambda n: torch.randint(len(p.m), (n,), generator=rng))
        alpha_bar, m, variance = (
            per_image(to_device(x[index].to(images.dtype), images.device), images)
            for x in (p.alpha_bar, p.m, p.variance)
        )
        y, noise = _beside(self.denoiser).class_image(given), draws.normal_like(images, step, rng)
        # y learns as the network's input and through the target, but not through x_t.
        noised, target = diffuse(images, y, noise, alpha_bar, m, variance)
        predicted = _epsilon(self.denoiser, noised.detach(), alpha_bar, given, **augmentation)
        return Losses({"generative": functional.smooth_l1_loss(predicted, target)})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        _beside(self.denoiser).limit_norms()
        super().after_step(batch, step, losses)

    @torch.no_grad()
    def trajectory(self, classes: Tensor, noise: Tensor) -> Iterator[Tensor]:
        """Yield x_T, ..., x_0. An image's whole path follows from its row of `noise`."""
        given = one_hot(classes, self.num_classes).to(noise)

        def epsilon(x: Tensor, t: int) -> Tensor:
            alpha_bar = x.new_full((len(x),), float(self.process.alpha_bar[t - 1]))
            return _epsilon(self.teacher, x, per_image(alpha_bar, x), given)

        y = _beside(self.teacher).class_image(given)
        yield from reverse(self.process, epsilon, y, _noises(noise))

    def sample(self, classes: Tensor, noise: Tensor, inference: Inference | None = None) -> Tensor:
        last = deque(self.trajectory(classes, noise), maxlen=1)[0]
        return last.clamp(-1, 1) if (inference or Inference()).clamp else last

    def exhibits(self, noise: Tensor, inference: Inference | None = None) -> dict[str, Exhibit]:
        path = list(self.trajectory(torch.arange(len(noise), device=noise.device), noise))[::-1]
        shown = torch.linspace(len(path) - 1, 0, TRAJECTORY_ROWS).round().int().unique().flip(0)
        states = torch.stack([path[t] for t in shown]).clamp(-1, 1)
        y = _beside(self.teacher).class_images.detach()[: len(noise)]
        y = y / per_image(y.flatten(1).abs().amax(dim=1), y)
        ddpm = make_process(self.beta, torch.zeros_like(self.beta))
        lines = {"": self.process.reverse_variance, "DDPM (tau=0)": ddpm.reverse_variance}
        return {
            "variances": Curves(
                "The variance of a reverse step", "t", {k: x.tolist() for k, x in lines.items()}
            ),
            "trajectory": Sheet("The reverse process", [f"t={t}" for t in shown.tolist()], states),
            "embeddings": Sheet("The learned class images, at full contrast", [""], y[None]),
        }


def _beside(denoiser: Denoiser) -> BesideClassImage:
    network: Any = denoiser.network
    return network


def _epsilon(
    denoiser: Denoiser, x: Tensor, alpha_bar: Tensor, given: Tensor, **augmentation: Tensor
) -> Tensor:
    """Derive epsilon* from an estimate of x0, so that the networks keep EDM's preconditioning."""
    sigma, scaled = (1 / alpha_bar - 1).sqrt(), x / alpha_bar.sqrt()
    return (
        scaled - denoiser(scaled, sigma.flatten(), given[:, None], **augmentation)[:, 0]
    ) / sigma


def _noises(first: Tensor) -> Iterator[Tensor]:
    """Yield `first`, and then draws that its rows seed, so that no image depends on its batch."""
    yield first
    rngs = [stream(zlib.crc32(row.numpy().tobytes()), "reverse") for row in first.cpu()]
    while True:
        block = [torch.randn((STEPS_A_DRAW, *first.shape[1:]), generator=rng) for rng in rngs]
        yield from torch.stack(block, dim=1).to(first)
