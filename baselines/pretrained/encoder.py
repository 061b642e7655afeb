"""A frozen image encoder, from a folder that transformers can read."""

import inspect
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from baselines.pretrained.model_files import ModelFiles

VERSION = 1  # Raising this discards the cached features.
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class ImageEncoder:
    """It gives a transformer's class token, or a convolutional network's mean over positions.

    The network is loaded at the first call, so a run whose features are cached never waits for it.
    """

    def __init__(self, files: ModelFiles, side: int) -> None:
        self.files, self.side, self.name = files, side, files.name
        files.require("transformers")
        if "model_type" not in files.config("config.json"):
            raise ValueError(f"{self.name} is not a transformers model, such as DINOv2")
        written = IMAGENET | files.config("preprocessor_config.json")
        self._mean_and_std = [written[key] for key in IMAGENET]

    @cached_property
    def key(self) -> str:
        patterns = ["config.json", "model*.safetensors"]
        return self.files.fingerprint(patterns, VERSION, self.side, self._mean_and_std)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        return self.differentiable(images / 255)

    def differentiable(self, images: Tensor) -> Tensor:
        """Return the same features for float images in [0, 1], with a gradient for the pixels."""
        network = self._network.to(images.device)
        mean, std = torch.tensor(self._mean_and_std, device=images.device).view(2, -1, 1, 1)
        pixels = (resized(images, self.side).clamp(0, 1).expand(-1, 3, -1, -1) - mean) / std
        # Without it, ViT takes only the size that it was trained on.
        option = "interpolate_pos_encoding"
        options = {option: True} if option in inspect.signature(network.forward).parameters else {}
        try:
            output = network(pixel_values=pixels, **options)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{self.name} cannot take {self.side} pixels ({error})") from error
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        has_token = any(name.endswith(("cls_token", "class_embedding")) for name in self._weights)
        return hidden[:, 0].clone() if has_token else hidden.mean(dim=1)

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
        return model.float().eval().requires_grad_(False)


def resized(images: Tensor, side: int) -> Tensor:
    if images.shape[-2:] == (side, side):
        return images
    return functional.interpolate(images, (side, side), mode="bicubic", antialias=True)
