"""What every classifier shares: a network, an optimiser with its schedule, and views."""

import copy
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from baselines.optimisation import OptimiserSettings, lr_scale, make_optimiser
from baselines.views import VIEWS, view
from baselines.views.copies import strong_copy, weak_copy
from delta_core import Inference, Method, Step, WeakLabels
from delta_core.data.spaces import is_latent


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(OptimiserSettings):
    view: str = "crop"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("view", *VIEWS)


@dataclass(frozen=True, kw_only=True)
class TwoViewSettings(ClassifierSettings):
    strong_view: str = "randaugment"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("strong_view", *VIEWS)


class Classifier(Method):
    """A subclass writes `takes` and `losses`, and changes its state in `after_step` alone."""

    Settings: ClassVar[type] = ClassifierSettings

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: ClassifierSettings | None = None
    ) -> None:
        super().__init__(labels)
        if settings is not None and not isinstance(settings, self.Settings):
            raise TypeError(f"{type(self).__name__} takes its settings as {self.Settings.__name__}")
        self.settings: ClassifierSettings = settings or self.Settings()
        self.num_classes = labels.num_classes
        self.network = network
        self.set_up(labels)

    def set_up(self, labels: WeakLabels) -> None:
        """Add further networks, and buffers for what is kept of each image."""

    @property
    def view_names(self) -> tuple[str, ...]:
        s = self.settings
        return (s.view, s.strong_view) if isinstance(s, TwoViewSettings) else (s.view,)

    def weak(self, images: Tensor, step: Step) -> Tensor:
        rng = step.generator("weak view")
        if is_latent(images.shape):
            return weak_copy(images, rng)
        return view(self.settings.view, images, rng)

    def strong(self, images: Tensor, step: Step, copies: int = 1) -> Tensor:
        """Return `copies` independent views of the whole batch, one after the other."""
        assert isinstance(self.settings, TwoViewSettings)
        repeated, rng = images.repeat(copies, 1, 1, 1), step.generator("strong view")
        if is_latent(images.shape):
            return strong_copy(repeated, rng)
        return view(self.settings.strong_view, repeated, rng)

    def logits(self, images: Tensor) -> Tensor:
        return self.network(images).float()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser(self.network, self.settings)]

    def learning_rates(self, step: Step) -> list[float]:
        return [self.settings.lr * lr_scale(self.settings, step.progress)]

    @property
    def evaluated(self) -> nn.Module:
        """This is the network whose accuracy is reported."""
        return self.network

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        network = self.evaluated
        training = network.training
        try:  # In training mode, batch norm would learn from the test images.
            return network.eval()(images)
        finally:
            network.train(training)

    def evaluated_tensors(self) -> dict[str, Tensor]:
        return dict(self.evaluated.state_dict())


def store(buffer: Tensor, indices: Tensor, rows: Tensor) -> None:
    """Set `buffer[indices] = rows`. The last row wins if a batch holds an image twice.

    Plain indexing leaves the winner to a race between threads.
    """
    places = torch.arange(len(indices), device=indices.device)
    buffer[indices] = rows[((indices[:, None] == indices) * places).amax(dim=1)]


def fresh_copy(network: nn.Module) -> nn.Module:
    """Copy a network with another random start. A module's initialiser runs after its layers'."""
    other = copy.deepcopy(network)
    for module in reversed(list(other.modules())):
        if callable(reset := getattr(module, "reset_parameters", None)):
            reset()
    return other
