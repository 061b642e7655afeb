"""What PiCO, CoMatch and SimMatch share: a projection head, similarities and a queue."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core import Step
from delta_core.support.devices import autocasting


class Projected(nn.Module):
    """It adds a second head to a classifier, which gives each image a unit-length embedding."""

    def __init__(self, classifier: nn.Module, embedding_size: int) -> None:
        super().__init__()
        head, features = getattr(classifier, "head", None), getattr(classifier, "features", None)
        if not isinstance(head, nn.Linear) or not callable(features):
            raise ValueError(
                "it needs a network with `features(images)` and a linear `head`, such as "
                f"WideResNet. {type(classifier).__name__} lacks them."
            )
        self.classifier, width = classifier, head.in_features
        self.projection = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, embedding_size)
        )

    def forward(self, images: Tensor, embed: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        """Return the logits, and with `embed` the embeddings too."""
        features = self.classifier.features(images)  # type: ignore[operator]
        logits = self.classifier.head(features).float()  # type: ignore[operator]
        if not embed:
            return logits
        return logits, functional.normalize(self.projection(features).float(), dim=1)


def product(left: Tensor, right: Tensor) -> Tensor:
    """This stays in float32, since a temperature of 0.07 would magnify bfloat16's rounding."""
    with autocasting(left.device, None):
        return left @ right


def enqueue(queue: Tensor, rows: Tensor, step: Step) -> None:
    """Overwrite the oldest rows. Every step brings as many, so the step says where they are."""
    rows = rows[-len(queue) :]
    places = step.index * len(rows) + torch.arange(len(rows), device=queue.device)
    queue[places % len(queue)] = rows
