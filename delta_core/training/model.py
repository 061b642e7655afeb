"""A trained denoiser in one file, which says how to build it and can run no code."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from delta_core.data.classes import Classes, tidied
from delta_core.data.decoding import Decoder
from delta_core.data.images import ValueRange, prepare
from delta_core.data.spaces import from_uint8
from delta_core.diffusion.inference import Inference
from delta_core.labels import LABEL_KINDS, WeakLabels
from delta_core.methods.base import Method
from delta_core.methods.diffusion import DiffusionMethod, DiffusionSettings
from delta_core.networks import MLP, DDPMpp, DiT
from delta_core.networks.autoencoder import Autoencoder
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.support.seeding import stream

FORMAT = 2  # Only a file that names an autoencoder needs this one, and others have 1.
EXPORTED_SETTINGS = ("kappa", "weighted_logits", "augment")
NETWORKS: dict[str, type[nn.Module]] = {x.__name__: x for x in (MLP, DDPMpp, DiT, DiffusersUNet)}
WEIGHTS = "weights.safetensors"

PIXELS_A_CALL = 500_000  # Each image counts once for every class.
OUT_OF_RANGE, FAR_OUT_OF_RANGE = 1.5, 8.0


class Model(DiffusionMethod):
    """It samples and predicts as the method that it came from, and cannot be trained.

    With an `autoencoder`, `draw` and `predict` still deal in images, and `sample` in its latents.
    """

    takes = LABEL_KINDS

    def __init__(
        self,
        network: nn.Module,
        class_names: Sequence[str],
        image_shape: Sequence[int],
        settings: DiffusionSettings,
        network_arguments: Mapping[str, Any] | None = None,
        bit_depth: int | None = None,
        autoencoder: Autoencoder | None = None,
    ) -> None:
        count = len(class_names)
        super().__init__(network, WeakLabels.clean(torch.arange(count), count), settings)
        self.denoiser = self.teacher
        self.class_names, self.image_shape = tuple(class_names), tuple(image_shape)
        self._network_arguments, self.bit_depth = network_arguments, bit_depth
        self.autoencoder = autoencoder

    @classmethod
    def of(
        cls,
        method: DiffusionMethod,
        class_names: Sequence[str],
        image_shape: Sequence[int],
        network_arguments: Mapping[str, Any] | None = None,
        bit_depth: int | None = None,
        autoencoder: Autoencoder | None = None,
    ) -> "Model":
        """Take `method`'s averaged network. With a built-in one's arguments, it can be saved."""
        settings, network = DiffusionSettings(**_exported(method)), method.teacher.network
        about = settings, network_arguments, bit_depth, autoencoder
        model = cls(network, class_names, image_shape, *about)
        model.log_prior = method.log_prior.clone()
        return model.eval()

    def draw(
        self,
        names: str | Sequence[str],
        seed: int = 0,
        how: Inference | None = None,
        **changes: Any,
    ) -> Tensor:
        """Return a batch in [-1, 1], with an image for the class name or for each of several.

        `changes` are to `how`, as in `sampler="ipndm", sampler_steps=12, guidance=2`.
        """
        names = [names] if isinstance(names, str) else names
        classes = torch.tensor([self._class_of(name) for name in names])
        coder, how = self.autoencoder, replace(how or Inference(), **changes)
        shape = coder.latent_shape(self.image_shape) if coder else self.image_shape
        noise = torch.randn(len(names), *shape, generator=stream(seed, "draw")).to(self.log_prior)
        how = replace(how, clamp=False) if coder else how
        drawn = self.sample(classes.to(noise.device), noise, how)
        return coder.decode(drawn, self.image_shape[0]) if coder else drawn

    def _class_of(self, name: str) -> int:
        if name in self.class_names:
            return self.class_names.index(name)
        known = Classes(self.class_names, listed=True, setting=", ".join(self.class_names))
        return known.index(tidied(str(name)))

    def predict(
        self,
        images: Any,
        inference: Inference | None = None,
        *,
        value_range: ValueRange | None = None,
        bit_depth: int | None = None,
    ) -> Tensor:
        """Return N x C logits, for one or many paths, PIL images or arrays of any size.

        They are prepared as in training, and with its `bit_depth` unless you give another. Floats
        are in [-1, 1], or else in `value_range`.
        """
        channels, _, side = self.image_shape
        ready = isinstance(images, Tensor) and images.is_floating_point() and value_range is None
        if ready and images.shape[1:] == self.image_shape:
            _check_range(images, inference.input_sigma if inference else 0.0)
        else:
            decoder = Decoder(self.bit_depth if bit_depth is None else bit_depth)
            images = from_uint8(prepare(images, side, channels, value_range, decoder))
        size = max(1, PIXELS_A_CALL // (self.num_classes * side**2))
        parts, predict = (x.to(self.log_prior) for x in images.split(size)), super().predict
        inputs = map(self.autoencoder.encode, parts) if self.autoencoder else parts
        return torch.cat([predict(x, inference) for x in inputs])

    def save(self, path: str | Path) -> None:
        """Write the file that `load_model` reads."""
        if self._network_arguments is None:
            raise ValueError("only a built-in network can be saved. Keep the state dict of yours.")
        about = self._network_arguments, self.class_names, self.image_shape, self.bit_depth
        autoencoder = self.autoencoder.name if self.autoencoder else None
        Path(path).write_bytes(model_file(self, *about, autoencoder))


def _check_range(images: Tensor, input_sigma: float) -> None:
    """A batch in the model's own shape is used as it is, and a noised one may leave [-1, 1]."""
    low, high = (float(x) for x in images.detach().aminmax())
    said = f"these pixels run from {low:.3g} to {high:.3g}, and the model takes [-1, 1]. "
    said += "Give their range, as in value_range=(0, 1)."
    if not max(-low, high) <= FAR_OUT_OF_RANGE * (1 + input_sigma):
        raise ValueError(said)
    if not input_sigma and (low >= 0 or max(-low, high) > OUT_OF_RANGE):
        warnings.warn(said, stacklevel=3)


def load_model(path: str | Path, autoencoder: str | Path | None = None) -> Model:
    """Load a model from a finished run's folder, or from its weights.safetensors.

    If it was trained with an autoencoder from a folder, `autoencoder` says where that now is.
    """
    if (path := Path(path).expanduser()).is_dir() and not (path := path / WEIGHTS).exists():
        raise FileNotFoundError(
            f"{path.parent} has no {WEIGHTS}. Name the folder of a finished diffusion run. One "
            "with a network, sampler or guide of its own works only with `delta-bench sample`."
        )
    try:
        file = safe_open(path, framework="pt")
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a run's {WEIGHTS} ({error})") from error
    with file:
        if "model" not in (header := file.metadata() or {}):
            raise ValueError(f"{path} is not a model's file, such as a run's weights.safetensors")
        about = json.loads(header["model"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if about["format"] > FORMAT:
        raise ValueError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
    names, shape = about["class_names"], tuple(about["image_shape"])
    coder = Autoencoder(autoencoder or named) if (named := about.get("autoencoder")) else None
    inputs = coder.latent_shape(shape) if coder else shape
    network = NETWORKS[about["network"]](inputs, len(names), **about["arguments"])
    stated = {name: x for name, x in about["settings"].items() if x is not None}
    settings = DiffusionSettings(**stated)
    model = Model(
        network, names, shape, settings, about["arguments"], about.get("bit_depth"), coder
    )
    model.log_prior.copy_(tensors.pop("log_prior"))
    model.teacher.load_state_dict(tensors)
    return model.eval()


def samples_plainly(method: DiffusionMethod) -> bool:
    """Say whether its samples come from its averaged network alone, by the shared sampler."""
    return method.has_shared_sampler and method.denoiser_for("sampling") is method.teacher


def is_exportable(method: Method) -> bool:
    """Say whether it is a built-in network, used with no guidance and no sampler of its own."""
    return (
        isinstance(method, DiffusionMethod)
        and type(method.teacher.network) in NETWORKS.values()
        and samples_plainly(method)
        and type(method).predict in (DiffusionMethod.predict, Model.predict)
        and method.denoiser_for("classifying") is method.teacher
    )


def model_file(
    method: DiffusionMethod,
    network_arguments: Mapping[str, Any],
    class_names: Sequence[str],
    image_shape: Sequence[int],
    bit_depth: int | None = None,
    autoencoder: str | None = None,
) -> bytes:
    """Return what `load_model` reads, for a method that `is_exportable`."""
    about = {
        "format": FORMAT if autoencoder else 1,
        "network": type(method.teacher.network).__name__,
        "arguments": dict(network_arguments),
        "settings": _exported(method),
        "class_names": list(class_names),
        "image_shape": list(image_shape),
        **({"bit_depth": int(bit_depth)} if bit_depth else {}),
        **({"autoencoder": autoencoder} if autoencoder else {}),
    }
    tensors = {**method.teacher.state_dict(), "log_prior": method.log_prior}
    plain = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    return save(plain, {"model": json.dumps(about)})


def _exported(method: DiffusionMethod) -> dict[str, Any]:
    return {name: getattr(method.settings, name) for name in EXPORTED_SETTINGS}
