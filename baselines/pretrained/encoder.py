"""A frozen image encoder, from a folder that transformers can read."""

import inspect
import math
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from baselines.pretrained.model_files import ModelFiles
from delta_core.support.seeding import stream

VERSION = 2  # Raising this discards the cached features.
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# DINOv2's folder may lack those files, since its authors give these values for every size of it.
DINOV2_MEAN, DINOV2_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PATCH_PIXELS, PATCH_DIMS = 14, 96
COLOURS = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (51, 204, 102)]


class ImageEncoder:
    """It gives a model's pooled output, for pixels that are scaled as its own processor does it.

    A model with no trained pooling gives its class token, or else the mean over positions. Images
    are resized to `side` and never cropped. The network is loaded at the first call, so a run whose
    features are cached never waits for it.
    """

    def __init__(self, files: ModelFiles, side: int) -> None:
        self.files, self.side, self.name = files, side, files.name
        files.require("transformers")
        if "model_type" not in (config := files.config("config.json")):
            raise ValueError(f"{self.name} is not a transformers model, such as DINOv2")
        self.architecture = (config.get("architectures") or [""])[0]
        self._has_processor = any(map(files.config, PROCESSOR_FILES))
        if not self._has_processor and config["model_type"] != "dinov2":
            raise ValueError(
                f"{self.name} lacks {PROCESSOR_FILES[0]}, which says how to scale its pixels.\n"
                f"Save its image processor in {files.folder} too."
            )

    @cached_property
    def key(self) -> str:
        patterns = ["config.json", *PROCESSOR_FILES, "model*.safetensors"]
        return self.files.fingerprint(patterns, VERSION, self.side)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        output = self._output(images)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1).clone()
        if (hidden := output.get("last_hidden_state")) is None:
            raise ValueError(f"{self.name} gives no features of a whole image")
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        has_token = any(name.endswith(("cls_token", "class_embedding")) for name in self._weights)
        return hidden[:, 0].clone() if has_token else hidden.mean(dim=1)

    @torch.no_grad()
    def planes(self, images: Tensor) -> Tensor:
        """Return N x features x rows x columns, which say what is where in each image."""
        if (hidden := self._output(images).get("last_hidden_state")) is None:
            raise ValueError(f"{self.name} gives no features of an image's parts")
        if hidden.ndim == 4:
            return hidden
        side = math.isqrt(hidden.shape[1])  # A class token and any others come before the patches.
        return hidden[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))

    def _output(self, images: Tensor) -> Any:
        network = self._network.to(images.device)
        order, scale, shift = (x.to(images.device) for x in self._scaling)
        pixels = resized(images / 255, self.side).clamp(0, 1).expand(-1, 3, -1, -1)
        pixels = pixels[:, order] * scale[:, None, None] + shift[:, None, None]
        try:
            return network(pixel_values=pixels, **self._options(pixels))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{self.name} cannot take {self.side} pixels ({error})") from error

    def _options(self, pixels: Tensor) -> dict[str, Any]:
        takes, options = inspect.signature(self._network.forward).parameters, dict[str, Any]()
        if "interpolate_pos_encoding" in takes:  # Without it, ViT takes only its training size.
            options["interpolate_pos_encoding"] = True
        if "noise" in takes:  # MAE sorts its patches by this, and would draw it at random.
            patches = (self.side // self._network.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        return options

    @cached_property
    def _scaling(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the processor's order of the channels, and its scale and shift for each.

        It is slow and stays on the CPU, so it is measured once, on plain colours.
        """
        from transformers import AutoImageProcessor, BitImageProcessor

        try:
            processor = (
                AutoImageProcessor.from_pretrained(self.files.folder, trust_remote_code=False)
                if self._has_processor
                else BitImageProcessor(image_mean=DINOV2_MEAN, image_std=DINOV2_STD)
            )
            plain = [Image.new("RGB", (self.side, self.side), colour) for colour in COLOURS]
            made = processor(plain, return_tensors="pt")["pixel_values"].float()
            centres = made[:, :, made.shape[2] // 2, made.shape[3] // 2]
        except Exception as error:  # Each of its readers raises another kind.
            raise self.files.unreadable(f"its image processor: {error}") from error
        shift, steps = centres[0], centres[1:4] - centres[0]
        order, scale = steps.abs().argmax(dim=0), steps.sum(dim=0)
        expected = torch.tensor(COLOURS)[:, order] / 255 * scale + shift
        if made.ndim != 4 or not torch.allclose(centres, expected, atol=1e-3):
            raise ValueError(f"{self.name}'s image processor does more than scale each channel")
        return order, scale, shift

    @cached_property
    def _weights(self) -> list[str]:
        return list(self._network.state_dict())

    @cached_property
    def _network(self) -> Any:
        from transformers import AutoModel
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()  # It would list the classifier's weights, which go unused.
        try:
            model, report = AutoModel.from_pretrained(
                self.files.folder,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # Each of its readers raises another kind.
            raise self.files.unreadable(error) from error
        if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise self.files.unreadable(f"its weights lack {lacking[0]}")
        model = getattr(model, "vision_model", model)  # CLIP has one half for images.
        if model.main_input_name != "pixel_values":
            raise ValueError(f"{self.name} does not encode images. Name one such as DINOv2.")
        if report["missing_keys"]:  # A classifier's files leave ViT's pooling layer random.
            model.pooler = None
        if getattr(model.config, "mask_ratio", 0):  # MAE hides most patches, even in eval mode.
            model.config.mask_ratio = 0.0
        return model.float().eval().requires_grad_(False)


class PatchEncoder:
    """This `Encoder` gives `grid` x `grid` rows for an image, one for each of its parts.

    A fixed random projection shortens them to `PATCH_DIMS`, which roughly keeps their cosines.
    """

    def __init__(self, files: ModelFiles, grid: int) -> None:
        self.encoder, self.grid = ImageEncoder(files, PATCH_PIXELS * grid), grid
        self.name, self.side = f"{files.name}'s patches", self.encoder.side

    @property
    def key(self) -> str:
        return f"{self.encoder.key}-patches{PATCH_DIMS}"

    def __call__(self, images: Tensor) -> Tensor:
        rows = functional.adaptive_avg_pool2d(self.encoder.planes(images), self.grid).flatten(2).mT
        basis = torch.randn(rows.shape[2], PATCH_DIMS, generator=stream(0, "patches")).to(rows)
        # What all the parts of an image share says nothing of its layout.
        return functional.normalize((rows - rows.mean(dim=1, keepdim=True)) @ basis, dim=2)


def resized(images: Tensor, side: int) -> Tensor:
    if images.shape[-2:] == (side, side):
        return images
    return functional.interpolate(images, (side, side), mode="bicubic", antialias=True)
