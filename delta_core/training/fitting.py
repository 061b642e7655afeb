"""Training a model in one call, in memory. The benchmark's commands also resume and evaluate."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from delta_core.data.containers import taken_apart
from delta_core.data.decoding import Decoder
from delta_core.data.images import ValueRange, prepare
from delta_core.labels.given import as_weak_labels
from delta_core.methods.base import Losses, Step
from delta_core.methods.delta import Delta
from delta_core.methods.delta_fast import DeltaFast, ManyClasses
from delta_core.methods.diffusion import DiffusionMethod
from delta_core.methods.naive import Naive
from delta_core.methods.vanilla import Vanilla
from delta_core.networks.autoencoder import Autoencoder
from delta_core.support.seeding import derive_seed, seeded
from delta_core.training.batches import Batches
from delta_core.training.model import NETWORKS, Model
from delta_core.training.stepping import train_step

USUAL_SIDE, ENCODED_SIDE = 14, 96
LARGEST_MLP_SIDE = 16
AUTOENCODER, DIT_LR = "stabilityai/sd-vae-ft-mse", 0.0005
METHODS: dict[str, type[DiffusionMethod]] = {
    "delta_fast": DeltaFast,
    "delta": Delta,
    "vanilla": Vanilla,
    "naive": Naive,
}


@dataclass(frozen=True)
class SmallMLP:
    """Small images get this network and these steps, here and in the profile `quick`."""

    steps: int = 1200
    width: int = 160
    blind_blocks: int = 2
    class_blocks: int = 1


@dataclass(frozen=True)
class SmallUNet:
    """Larger images get this network and these steps, here and in the profile `small`."""

    steps: int = 10_000
    width: int = 32
    multipliers: tuple[int, ...] = (1, 2, 2)
    blocks: int = 1
    attention_sides: tuple[int, ...] = ()
    dropout: float = 0.0


@dataclass(frozen=True)
class SmallDiT:
    """`network="dit"` gets this network and these steps."""

    steps: int = 10_000
    width: int = 192
    depth: int = 6
    patch: int = 2


def fit(
    images: Any,
    labels: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    method: str = "delta_fast",
    resolution: int | None = None,
    steps: int | None = None,
    batch_size: int = 64,
    seed: int = 0,
    device: torch.device | str = "cpu",
    trusted: bool = False,
    separator: str | None = None,
    missing_labels: Collection[str | int] = (),
    value_range: ValueRange | None = None,
    bit_depth: int | None = None,
    network: nn.Module | str | None = None,
    autoencoder: str | Path | None = None,
    on_step: Callable[[int, Losses], None] | None = None,
    **settings: Any,
) -> Model:
    """Train `method` on weak labels, and return a model that draws and predicts.

    `images` are paths, PIL images or arrays, or a dataset or table that may hold the labels too.
    `labels` has for each image a class, a set of candidates, or None; or it is a table, an N x C
    mask, or `WeakLabels`. A single label may be wrong, unless it is `trusted`. Files and labels are
    read as `dataset=folder` reads them, with its `separator`, `missing_labels` and `bit_depth`.

    Up to a `resolution` of 16, the network is a small MLP that takes 1,200 steps. Above, it is a
    U-Net that takes 10,000 and needs a GPU. `settings` are the method's, such as `lr`.

    `network` may be a module of your own, or "dit" for a transformer. That works on the latents of
    Stable Diffusion's pretrained autoencoder, unless you name another `autoencoder`, which any
    network can use. `resolution` is 14 by default, or 96 with an autoencoder. The transformer on
    Stable Diffusion's needs a multiple of 16.
    """
    if method not in METHODS:
        raise ValueError(f"method is one of {', '.join(METHODS)}, not {method!r}")
    if resolution is None:
        resolution = ENCODED_SIDE if autoencoder or isinstance(network, str) else USUAL_SIDE
    small = resolution <= LARGEST_MLP_SIDE
    kind, layout = ("MLP", asdict(SmallMLP())) if small else ("DDPMpp", asdict(SmallUNet()))
    if isinstance(network, str):
        if network != "dit":
            raise ValueError(f'network is "dit" or a torch module, not {network!r}')
        kind, layout, network = "DiT", asdict(SmallDiT()), None
        autoencoder, settings = autoencoder or AUTOENCODER, {"lr": DIT_LR} | settings
    coder = Autoencoder(autoencoder) if autoencoder else None
    usual_steps = layout.pop("steps")
    if (steps := usual_steps if steps is None else steps) < 1 or resolution < 4:
        raise ValueError("steps must be at least 1, and resolution at least 4")
    images, labels, class_names = taken_apart(images, labels, class_names)
    pixels = prepare(images, resolution, None, value_range, decoder := Decoder(bit_depth))
    weak, names = as_weak_labels(labels, class_names, trusted, separator, missing_labels)
    shape = coder.latent_shape(pixels.shape[1:]) if coder else pixels.shape[1:]
    if method == "delta_fast" and len(names) > ManyClasses.above:
        settings = {"shortlist": ManyClasses.shortlist} | settings

    method_class, built_in = METHODS[method], network is None
    if network is None:
        layout |= {"head_width": DeltaFast.head_width} if method_class is DeltaFast else {}
        with seeded(derive_seed(seed, "initial weights")):
            network = NETWORKS[kind](shape, len(names), **layout)
    trained = method_class(network, weak, method_class.Settings(**settings)).to(device).train()
    inputs = coder.encode(pixels.to(device)) if coder else pixels.to(device)
    batches = Batches(inputs, weak, batch_size, seed)
    trained.fit_inputs(batches.everything(), weak, seed)
    optimisers = trained.optimisers()
    for index in range(steps):
        losses = train_step(trained, optimisers, batches.at(index), Step(index, steps, seed))
        if on_step:
            on_step(index + 1, losses)
    arguments = layout if built_in else None
    return Model.of(trained, names, pixels.shape[1:], arguments, decoder.depth_used, coder)
