"""What every method looks like to the training loop and to the evaluation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn

from delta_core.diffusion.inference import Inference
from delta_core.labels import WeakLabels
from delta_core.labels.relabelling import Relabelled
from delta_core.methods.exhibits import Exhibit
from delta_core.support.seeding import stream

if TYPE_CHECKING:
    from delta_core.methods.encoders import Encoder, FeaturesOf

Function = TypeVar("Function", bound=Callable[..., object])


@dataclass(frozen=True)
class Batch:
    """Training sees only these: images in [-1, 1], their weak labels, and their rows in the set."""

    images: Tensor
    labels: WeakLabels
    indices: Tensor
    reserved: int = 0  # This many rows, which come first, were drawn from labelled images alone.

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.images[rows], self.labels[rows], self.indices[rows])


@dataclass(frozen=True)
class Part:
    """The rows from `start` to before `stop` of a batch that is split, for memory or over ranks."""

    start: int
    stop: int
    batch_size: int

    @property
    def share(self) -> float:
        return (self.stop - self.start) / self.batch_size


@dataclass(frozen=True)
class Step:
    """Step `index` of `total`, counted from 0. Schedules and randomness are functions of it."""

    index: int
    total: int
    seed: int = 0
    part: Part | None = None

    @property
    def progress(self) -> float:
        return self.index / self.total

    def generator(self, purpose: str) -> torch.Generator:
        return stream(self.seed, purpose, self.index)

    def draw(self, count: int, rows: Callable[[int], Tensor]) -> Tensor:
        """Return `rows(count)`, or in a split batch this part's share of the whole batch's draw."""
        if self.part is None:
            return rows(count)
        return rows(self.part.batch_size)[self.part.start : self.part.stop]


@dataclass(frozen=True)
class Losses:
    """`terms` are summed and minimised, `stats` are logged, and `notes` go on to `after_step`."""

    terms: dict[str, Tensor]
    stats: dict[str, Tensor] = field(default_factory=dict)
    notes: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """A helper that is trained before its owner, with a budget of its own. Its steps start at 0."""

    method: "Method"
    steps: int
    batch_size: int = 64
    labelled_share: float = 0.5
    rows: Tensor | None = None  # If these are given, it trains on no other images.


def splittable(losses: Function) -> Function:
    """Mark a method's `losses` as one that may get its batch in parts.

    It must change no state, draw through `Step.draw`, and return terms and stats that are means
    over the images, and notes that have a row an image. An override has to be marked again.
    """
    losses.__dict__["splittable"] = True
    return losses


class Method(nn.Module):
    """Turns a batch into named loss terms, and can predict, or sample, or both.

    All state lives in parameters and buffers, so the state dict is the checkpoint.
    """

    takes: ClassVar[frozenset[str]]
    """The kinds of labels that it can train on, out of `LABEL_KINDS`."""

    Settings: ClassVar[type]
    """The frozen dataclass that the constructor takes as `settings`."""

    labelled_apart: ClassVar[bool] = False
    """Whether its batches must be made with `Batches(..., labelled_apart=True)`."""

    favours_labelled: ClassVar[bool] = True
    """If not, its batches must be made with `labelled_share=0`."""

    condition_setting: ClassVar[str | None] = None
    """If its networks' conditions are not classes, this setting says how many values one has."""

    def __init__(self, labels: WeakLabels) -> None:
        super().__init__()
        if refused := labels.kinds() - self.takes:
            raise ValueError(
                f"{type(self).__name__} cannot train on {' or '.join(sorted(refused))} labels; "
                f"it takes {', '.join(sorted(self.takes))}"
            )

    @staticmethod
    def network_image_shape(image_shape: tuple[int, ...]) -> tuple[int, ...]:
        """What its networks must be built for, to train on images of this shape."""
        return image_shape

    @property
    def view_names(self) -> tuple[str, ...]:
        """The augmentations that it trains on. A space of features encodes a copy for each."""
        return ()

    def earlier_stages(self) -> dict[str, Stage]:
        """Return its helpers by name, in order. Each is a submodule, so checkpoints hold it."""
        return {}

    def after_stage(self, name: str, everything: Iterable[Batch]) -> None:
        """Use the helper that has just been trained. `everything` is the training set, once."""

    def before_training(self, features_of: "FeaturesOf", labels: WeakLabels, seed: int) -> None:
        """Do whatever needs the whole training set at once. It is called again after a resume."""

    def fit_inputs(self, everything: Iterable[Batch], labels: WeakLabels, seed: int) -> None:
        """Do as `before_training` does, with its own inputs. `everything` is the set, once."""

    def losses(self, batch: Batch, step: Step) -> Losses:
        raise NotImplementedError

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Make new optimisers that hold each trained parameter once. It may have none."""
        raise NotImplementedError

    def learning_rates(self, step: Step) -> list[float]:
        """Return one rate for each of `optimisers`."""
        raise NotImplementedError

    def optimiser_options(self, step: Step) -> dict[str, Any]:
        """Return other scheduled options, such as Adam's `betas`. Each optimiser gets them."""
        return {}

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        """Update whatever gradients do not: averages, counts, per-image targets."""

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        """Return B x C logits for images in [-1, 1]."""
        raise NotImplementedError

    @property
    def frozen_encoder(self) -> "Encoder | None":
        """The frozen network that it sees images through, if any. Its features can be cached."""
        return None

    def predict_features(self, features: Tensor) -> Tensor:
        """Return B x C logits for the features of `frozen_encoder`."""
        raise NotImplementedError

    def sample(self, classes: Tensor, noise: Tensor, inference: Inference | None = None) -> Tensor:
        """Draw an image in [-1, 1] for each class index, from unit `noise` of the same shape."""
        raise NotImplementedError

    def exhibits(self, noise: Tensor, inference: Inference | None = None) -> dict[str, Exhibit]:
        """Return whatever else a report should draw, by name. `noise` has an image a class."""
        return {}

    def inferred_labels(self, labels: WeakLabels) -> Relabelled | None:
        """Return the true classes that it or an earlier stage has inferred, if either does so."""
        found = (stage.method.inferred_labels(labels) for stage in self.earlier_stages().values())
        return next(filter(None, found), None)

    def relabelling_classifier(self) -> "Method | None":
        """Return the helper whose predictions it trains on in place of the labels, if any."""
        return None

    def held_out_rows(self) -> Tensor | None:
        """Return a CPU mask of the training images whose labels its network never learned."""
        return None

    def evaluated_tensors(self) -> dict[str, Tensor]:
        """Return the part of the state that `predict` and `sample` use."""
        return dict(self.state_dict())

    def compile_networks(self) -> None:
        """Compile them in place, so that the state dict keeps its names."""
        for child in self.children():
            child.compile()

    @property
    def can_split(self) -> bool:
        """Batch norm couples the images, and torch's dropout would give all parts one mask."""
        stages = self.earlier_stages().values()
        finished = {layer for stage in stages for layer in stage.method.modules()}
        spoilt = any(
            isinstance(layer, nn.modules.batchnorm._BatchNorm)
            or (isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0)
            for layer in self.modules()
            if layer not in finished
        )
        return hasattr(type(self).losses, "splittable") and not spoilt

    @property
    def can_predict(self) -> bool:
        return type(self).predict is not Method.predict

    @property
    def can_sample(self) -> bool:
        return type(self).sample is not Method.sample

    @property
    def has_shared_sampler(self) -> bool:
        """Whether `sample` follows the `sampler` and the `guidance` of its `Inference`."""
        return False
