"""A trained denoiser in one file, which says how to build it and can run no code."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from delta_core.labels import LABEL_KINDS, WeakLabels
from delta_core.method import Inference, Method
from delta_core.methods.diffusion import DiffusionMethod, DiffusionSettings
from delta_core.networks import MLP, DDPMpp
from delta_core.seeding import stream

FORMAT = 1
EXPORTED_SETTINGS = ("kappa", "weighted_logits", "augment")
NETWORKS: dict[str, type[nn.Module]] = {"MLP": MLP, "DDPMpp": DDPMpp}


class Model(DiffusionMethod):
    """It samples and predicts as the method that it came from, and cannot be trained."""

    takes = LABEL_KINDS

    def __init__(
        self,
        network: nn.Module,
        class_names: Sequence[str],
        image_shape: Sequence[int],
        settings: DiffusionSettings,
    ) -> None:
        count = len(class_names)
        super().__init__(network, WeakLabels.clean(torch.arange(count), count), settings)
        self.denoiser = self.teacher
        self.class_names, self.image_shape = tuple(class_names), tuple(image_shape)

    def draw(self, names: Sequence[str], seed: int = 0, how: Inference | None = None) -> Tensor:
        """An image in [-1, 1] for each of the class `names`."""
        if unknown := [name for name in names if name not in self.class_names]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(self.class_names)}")
        classes = torch.tensor([self.class_names.index(name) for name in names])
        noise = torch.randn(len(names), *self.image_shape, generator=stream(seed, "draw"))
        return self.sample(classes.to(self.log_prior.device), noise.to(self.log_prior), how)


def load_model(path: str | Path) -> Model:
    with safe_open(path, framework="pt") as file:
        if "model" not in (header := file.metadata() or {}):
            raise ValueError(f"{path} is not a model's file, such as a run's weights.safetensors")
        about = json.loads(header["model"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if about["format"] > FORMAT:
        raise ValueError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
    names, shape = about["class_names"], tuple(about["image_shape"])
    network = NETWORKS[about["network"]](shape, len(names), **about["arguments"])
    model = Model(network, names, shape, DiffusionSettings(**about["settings"]))
    model.log_prior.copy_(tensors.pop("log_prior"))
    model.teacher.load_state_dict(tensors)
    return model.eval()


def is_exportable(method: Method) -> bool:
    """Whether it is a built-in network, used with no guidance and no sampler of its own."""
    return (
        isinstance(method, DiffusionMethod)
        and type(method.teacher.network) in NETWORKS.values()
        and type(method).sample is DiffusionMethod.sample
        and type(method).predict is DiffusionMethod.predict
        and method.denoiser_for("sampling") is method.teacher
        and method.denoiser_for("classifying") is method.teacher
    )


def model_file(
    method: DiffusionMethod,
    network_arguments: Mapping[str, Any],
    class_names: Sequence[str],
    image_shape: Sequence[int],
) -> bytes:
    """What `load_model` reads, for a method that `is_exportable`."""
    about = {
        "format": FORMAT,
        "network": type(method.teacher.network).__name__,
        "arguments": dict(network_arguments),
        "settings": {name: getattr(method.settings, name) for name in EXPORTED_SETTINGS},
        "class_names": list(class_names),
        "image_shape": list(image_shape),
    }
    tensors = {**method.teacher.state_dict(), "log_prior": method.log_prior}
    plain = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    return save(plain, {"model": json.dumps(about)})
