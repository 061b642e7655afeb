"""FlexMatch (Zhang et al., 2021): a class that is learnt less well gets a lower threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.classifier import store
from baselines.semi.averaged import SemiSettings, SemiSupervised
from delta_core import Batch, Losses, Step, WeakLabels

NEVER_CONFIDENT = -1


@dataclass(frozen=True, kw_only=True)
class FlexMatchSettings(SemiSettings):
    threshold: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "threshold")


class FlexMatch(SemiSupervised):
    Settings = FlexMatchSettings
    settings: FlexMatchSettings
    confident: Tensor  # This is each image's latest class that reached the full threshold.

    def set_up(self, labels: WeakLabels) -> None:
        super().set_up(labels)
        self.register_buffer("confident", torch.full((len(labels),), NEVER_CONFIDENT))

    def thresholds(self) -> Tensor:
        """Each class has one. All are 0 until an image has been predicted confidently."""
        values = torch.arange(NEVER_CONFIDENT, self.num_classes, device=self.confident.device)
        counts = (self.confident == values[:, None]).sum(dim=1)  # bincount would wait for a GPU.
        learnt = counts[1:] / counts.max()
        return self.settings.threshold * learnt / (2 - learnt)

    def losses(self, batch: Batch, step: Step) -> Losses:
        labelled, weak, strong = self.three_logits(batch, step)
        confidence, classes = weak.softmax(dim=1).max(dim=1)
        used = (confidence >= self.thresholds()[classes]).float()
        terms = self.shared_terms(batch, labelled, strong, classes, used)
        notes = {"classes": classes, "sure": confidence >= self.settings.threshold}
        return Losses(terms, {"used_share": used.mean()}, notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        rows, notes = self.parts(batch)[1].indices, losses.notes
        latest = torch.where(notes["sure"], notes["classes"], self.confident[rows])
        store(self.confident, rows, latest)
