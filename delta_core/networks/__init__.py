"""Networks F for `Denoiser`. Each is built from (image_shape, num_classes, its own settings)."""

from delta_core.networks.ddpmpp import DDPMpp
from delta_core.networks.dit import DiT
from delta_core.networks.mlp import MLP

__all__ = ["MLP", "DDPMpp", "DiT"]
