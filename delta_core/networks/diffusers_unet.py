"""A diffusers U-Net that was trained on DDPM's schedule, as an EDM network that takes a class."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from delta_core.diffusion.denoiser import SIGMA_DATA, per_image, preconditioning
from delta_core.networks.ddpmpp import ClassHead
from delta_core.support.checks import check_head

# Adam moves a weight by about the learning rate a step, and a fine-tuning's rate is too low for
# weights that start at zero. So the class's inputs count this many times.
CLASS_GAIN = 20.0


def ddpm_log_sigmas(schedule: Mapping[str, Any]) -> Tensor:
    """Return ln sigma at each of the steps of a diffusers scheduler's config."""
    from diffusers import DDPMScheduler

    scheduler: Any = DDPMScheduler
    kept = scheduler.from_config(dict(schedule)).alphas_cumprod.double()
    return ((1 - kept) / kept).log() / 2


class DiffusersUNet(nn.Module):
    """`config` is a `UNet2DModel`'s, and `schedule` its scheduler's. Class inputs start at zero.

    The class is added to the time's embedding. With a `head_width`, the U-Net never sees it, and
    only a head that wide runs for each class.
    """

    log_sigmas: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        config: Mapping[str, Any],
        schedule: Mapping[str, Any],
        head_width: int | None = None,
    ) -> None:
        from diffusers import UNet2DModel

        super().__init__()
        check_head(head_width, 0)
        self.arguments = {"config": config, "schedule": schedule, "head_width": head_width}
        self.one_pass = head_width is not None
        self.predicts_v = schedule.get("prediction_type") == "v_prediction"
        self.register_buffer("log_sigmas", ddpm_log_sigmas(schedule).float(), persistent=False)
        # torch's dropout would give an image's classes different masks.
        changes = {"dropout": 0.0, "class_embed_type": None if self.one_pass else "identity"}
        builder: Any = UNet2DModel
        self.unet = builder.from_config({**config, **changes})
        self.last, self.unet.conv_out = self.unet.conv_out, nn.Identity()  # It gives features.
        if head_width is None:
            width = self.unet.time_embedding.linear_2.out_features
            self.of_class = nn.Linear(num_classes, width, bias=False)
        else:
            inputs, colours = self.last.in_channels, image_shape[0]
            self.class_head = ClassHead(inputs, head_width, 0, 0, colours, num_classes)
        nn.init.zeros_((self.class_head.kernels if self.one_pass else self.of_class).weight)

    def forward(self, scaled: Tensor, c_noise: Tensor, conditions: Tensor) -> Tensor:
        sigma = per_image((4 * c_noise).exp(), scaled)
        c_in, shrink = preconditioning(sigma)[2], (1 + sigma**2).rsqrt()
        x = scaled / c_in * shrink  # DDPM scales a noised image like this.
        features = self._features(x, self._timestep(4 * c_noise), CLASS_GAIN * conditions)
        predicted = self.last(features).to(x.dtype).unflatten(0, (len(x), -1))
        if self.predicts_v:
            predicted = shrink[:, None] * (predicted + (sigma * x)[:, None])
        # EDM's preconditioning turns this F into D = noised - sigma x the predicted noise.
        output = ((sigma * scaled)[:, None] - predicted / c_in[:, None]) / SIGMA_DATA
        if not self.one_pass:
            return output
        # Added to the noise instead, the head's errors would grow with sigma, and tint the samples.
        return output + self.class_head(features, CLASS_GAIN * conditions, conditions)

    def _features(self, x: Tensor, timestep: Tensor, conditions: Tensor) -> Tensor:
        """The result has a row for each image, or without a head for each of its conditions."""
        if self.one_pass:
            return self.unet(x, timestep).sample
        repeated = (one.repeat_interleave(conditions.shape[1], dim=0) for one in (x, timestep))
        return self.unet(*repeated, self.of_class(conditions).flatten(0, 1)).sample

    def _timestep(self, log_sigma: Tensor) -> Tensor:
        """Interpolate DDPM's step in ln sigma, and hold it at the ends of the schedule."""
        known = self.log_sigmas
        above = torch.searchsorted(known, log_sigma.contiguous()).clamp(1, len(known) - 1)
        share = (log_sigma - known[above - 1]) / (known[above] - known[above - 1])
        return above - 1 + share.clamp(0, 1)
