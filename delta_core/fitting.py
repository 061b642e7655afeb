"""Training a model in one call, in memory. The benchmark's commands also resume and evaluate."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.data import Dataset, IterableDataset

from delta_core.batches import Batches
from delta_core.given_labels import as_weak_labels
from delta_core.images import ValueRange, prepare
from delta_core.method import Losses, Step
from delta_core.methods.delta import Delta
from delta_core.methods.delta_fast import DeltaFast
from delta_core.methods.diffusion import DiffusionMethod
from delta_core.methods.naive import Naive
from delta_core.methods.vanilla import Vanilla
from delta_core.model import NETWORKS, Model
from delta_core.seeding import derive_seed, seeded
from delta_core.stepping import train_step

LARGEST_MLP_SIDE = 16
# These are the benchmark's defaults: its `quick` profile's for the MLP, and `small`'s for DDPMpp.
LAYOUTS: dict[str, dict[str, Any]] = {
    "MLP": {"width": 160, "blind_blocks": 2, "class_blocks": 1},
    "DDPMpp": {
        **{"width": 32, "multipliers": [1, 2, 2], "blocks": 1},
        **{"attention_sides": [], "dropout": 0.0},
    },
}
STEPS = {"MLP": 1200, "DDPMpp": 10_000}
OPTIMISER = {"lr": 0.002, "lr_decay_share": 0.5}
JOINT = {"kappa": 400.0, "cls_weight": 0.075, "weighted_logits": True, "transition_floor": 0.5}
EQ_11 = {"elr_strength": 3.0, "elr_cls_scale": 0.15, "elr_warmup_share": 0.0}
METHODS: dict[str, tuple[type[DiffusionMethod], dict[str, Any]]] = {
    "delta_fast": (DeltaFast, JOINT),
    "delta": (Delta, JOINT | EQ_11 | {"elr_weights": "target"}),
    "vanilla": (Vanilla, JOINT | EQ_11),
    "naive": (Naive, {}),
}


def fit(
    images: Any,
    labels: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    method: str = "delta_fast",
    resolution: int = 14,
    steps: int | None = None,
    batch_size: int = 64,
    seed: int = 0,
    device: torch.device | str = "cpu",
    trusted: bool = False,
    value_range: ValueRange | None = None,
    network: nn.Module | None = None,
    on_step: Callable[[int, Losses], None] | None = None,
    **settings: Any,
) -> Model:
    """Train `method` on weak labels, and return a model that draws and predicts.

    `images` are paths, PIL images or arrays, or a torch dataset of those or of (image, label).
    `labels` has for each image a class's name or index, a set of candidates, or None; or it is an
    N x C mask, or `WeakLabels`. A single label may be wrong, unless it is `trusted`.

    Up to a `resolution` of 16, the network is a small MLP that takes 1,200 steps. Above, it is a
    U-Net that takes 10,000 and needs a GPU. `settings` are the method's, such as `lr`.
    """
    if method not in METHODS:
        raise ValueError(f"method is one of {', '.join(METHODS)}, not {method!r}")
    kind = "MLP" if resolution <= LARGEST_MLP_SIDE else "DDPMpp"
    if (steps := STEPS[kind] if steps is None else steps) < 1 or resolution < 4:
        raise ValueError("steps must be at least 1, and resolution at least 4")
    found: list[Any] = []
    pixels = prepare(images_of(images, found), resolution, value_range=value_range)
    weak, names = as_weak_labels(
        found if labels is None else labels,
        getattr(images, "classes", None) if class_names is None else class_names,
        trusted,
    )
    batches = Batches(pixels.to(device), weak, batch_size, seed)

    method_class, defaults = METHODS[method]
    layout = None
    if network is None:
        layout = LAYOUTS[kind] | ({"head_width": 64} if method_class is DeltaFast else {})
        with seeded(derive_seed(seed, "initial weights")):
            network = NETWORKS[kind](pixels.shape[1:], len(names), **layout)
    chosen = OPTIMISER | defaults | settings
    trained = method_class(network, weak, method_class.Settings(**chosen)).to(device).train()
    optimisers = trained.optimisers()
    for index in range(steps):
        losses = train_step(trained, optimisers, batches.at(index), Step(index, steps, seed))
        if on_step:
            on_step(index + 1, losses)
    return Model.of(trained, names, pixels.shape[1:], layout)


def images_of(images: Any, labels: list[Any]) -> Any:
    """A dataset's images, one at a time. Any labels that come with them are added to `labels`."""

    def image(item: Any) -> Any:
        if not isinstance(item, tuple | list):
            return item
        labels.extend(item[1:2])
        return item[0]

    if isinstance(images, IterableDataset):
        return map(image, images)
    if isinstance(images, Dataset):
        return (image(images[index]) for index in range(len(images)))  # type: ignore[arg-type]
    return images
