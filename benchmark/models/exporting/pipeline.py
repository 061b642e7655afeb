"""A class-conditional diffusion model that delta-bench has exported. README.md describes it."""

from collections.abc import Sequence
from typing import Any

import torch
from diffusers.pipelines.pipeline_utils import DiffusionPipeline, ImagePipelineOutput
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor


class WeakLabelPipeline(DiffusionPipeline):
    unet: Any

    def __init__(self, unet: torch.nn.Module) -> None:
        super().__init__()
        self.register_modules(unet=unet)  # type: ignore[no-untyped-call]

    @property
    def class_names(self) -> list[str]:
        return list(self.unet.config.class_names)

    @torch.no_grad()
    def __call__(
        self,
        classes: str | int | Sequence[str | int] | None = None,
        count: int = 1,
        seed: int | None = None,
        generator: torch.Generator | list[torch.Generator] | None = None,
        latents: Tensor | None = None,
        sampler: str = "heun",
        num_inference_steps: int | None = None,
        guidance: float = 1.0,
        guidance_interval: tuple[float, float] | None = None,
        output_type: str = "pil",
    ) -> ImagePipelineOutput:
        """Draw `count` images of each of `classes`, which are names or indices, or else of all.

        The noise is `latents`, of unit variance, if they are given. With a `seed`, it is the noise
        of `delta-bench sample` at that seed and `count`. Otherwise it comes from `generator`,
        or from a list of one for each image. Images of the types `np` and `pt` are in [0, 1].
        """
        if output_type not in ("pil", "np", "pt"):
            raise ValueError(f"output_type is pil, np or pt, not {output_type}")
        wanted = self._indices(self.class_names if classes is None else classes)
        shape = (len(wanted) * count, *self.unet.config.image_shape)
        if latents is None and seed is not None:
            latents = self.unet.seeded_noise(wanted, count, seed)
        elif latents is None:
            if isinstance(generator, list) and len(generator) != shape[0]:
                raise ValueError(f"got {len(generator)} generators for {shape[0]} images")
            first = generator[0] if isinstance(generator, list) else generator
            latents = randn_tensor(shape, generator, first.device if first else None)
        if latents.shape != shape:
            raise ValueError(f"latents must have the shape {shape}, not {tuple(latents.shape)}")
        each = torch.tensor(wanted, device=self.device).repeat_interleave(count)
        steps = num_inference_steps or self.unet.config.sampler_steps
        how = sampler, steps, guidance, guidance_interval
        images = self.unet.draw(each, latents.to(self.device, self.unet.dtype), *how).float()
        return ImagePipelineOutput(images=_as_output(images, output_type))

    def _indices(self, classes: str | int | Sequence[str | int]) -> list[int]:
        names = self.class_names
        index: dict[str | int, int] = {x: n for n, name in enumerate(names) for x in (n, name)}
        wanted = [classes] if isinstance(classes, str | int) else list(classes)
        for one in wanted:
            if one not in index:
                raise ValueError(f"{one!r} is not one of {', '.join(names)}")
        return [index[one] for one in wanted]


def _as_output(images: Tensor, output_type: str) -> Any:
    if output_type == "pt":
        return (images + 1) / 2
    last = images.permute(0, 2, 3, 1).cpu()
    if output_type == "np":
        return ((last + 1) / 2).numpy()
    pixels = (last * 127.5 + 128).clamp(0, 255).to(torch.uint8).squeeze(-1)
    return [Image.fromarray(one) for one in pixels.numpy()]
