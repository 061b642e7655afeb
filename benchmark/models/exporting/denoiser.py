"""The pipeline's one component. An export copies this file, and the files that it imports."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from diffusers.configuration_utils import ConfigMixin, register_to_config
from diffusers.models.modeling_utils import ModelMixin
from torch import Tensor

from delta_core.diffusion.denoiser import Denoiser
from delta_core.diffusion.sampler import sample_with
from delta_core.support.seeding import sample_noise


class ClassDenoiser(ModelMixin, ConfigMixin):  # type: ignore[misc]
    """`network` is MODULE.NAME, in a file beside this one, and `arguments` are its settings.

    If its samples are no images, `pictures` holds the arguments of the `Pictures` that makes some.
    """

    log_prior: Tensor

    @register_to_config  # type: ignore[untyped-decorator]
    def __init__(
        self,
        network: str,
        arguments: dict[str, Any],
        class_names: list[str],
        image_shape: list[int],
        sampler_steps: int = 18,
        augmentation_inputs: int = 0,
        pictures: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        built = _named(network)(tuple(image_shape), len(class_names), **arguments)
        if augmentation_inputs:
            built.accept_augmentation(augmentation_inputs)
        self.denoiser, self._image_shape = Denoiser(built), image_shape
        self.register_buffer("log_prior", torch.zeros(len(class_names)))
        self.imager = None
        if pictures:
            self.imager = _named(pictures["class"])(_named, **pictures["arguments"])

    def forward(self, noised: Tensor, sigma: Tensor, conditions: Tensor) -> Tensor:
        """Return B x K denoised images, for B x K x C conditions such as one-hot classes."""
        return self.denoiser(noised, sigma, conditions)

    def seeded_noise(self, classes: Sequence[int], count: int, seed: int) -> Tensor:
        return sample_noise(classes, count, self._image_shape, seed)

    def draw(self, classes: Tensor, noise: Tensor, *settings: Any) -> Tensor:
        """`settings` are the sampler, its steps, the guidance and its interval."""
        conditions = torch.eye(len(self.log_prior)).to(noise)[classes]
        model = self.denoiser, noise, conditions, self.log_prior
        samples = sample_with(*model, *settings, self.imager is None)  # type: ignore[call-arg]
        return self.imager(samples, noise) if self.imager else samples


def _named(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f".{module}", __package__), attribute)
