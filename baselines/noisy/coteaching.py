"""Co-teaching (Han et al., 2018): each of two networks learns from the other's smallest losses.

The first network is the one that is evaluated. The loss is the plain mean of the kept losses,
whereas the released code divides by their number twice.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings, fresh_copy
from baselines.optimisation import make_optimiser, ramp
from delta_core import Batch, Losses, Step, WeakLabels


@dataclass(frozen=True, kw_only=True)
class CoTeachingSettings(ClassifierSettings):
    noise_rate: float | None = None
    ramp_share: float = 0.045
    late_beta1: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "ramp_share")
        self.require_between(0, 0.999, "late_beta1")
        rate = self.noise_rate
        if rate is not None and not (isinstance(rate, int | float) and 0 <= rate <= 1):
            raise ValueError(f"noise_rate must be a share such as 0.4, not {rate}")


class CoTeaching(Classifier):
    """The first network is the one that is evaluated."""

    takes = frozenset({"clean", "noisy"})
    Settings = CoTeachingSettings
    settings: CoTeachingSettings

    def set_up(self, labels: WeakLabels) -> None:
        if self.settings.noise_rate is None and labels.doubtful.any():
            raise ValueError(
                "it has to be told the share of wrong labels, and these come with none. "
                "Give your estimate, as in method.noise_rate=0.1."
            )
        self.peer = fresh_copy(self.network)

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, images, targets = self.settings, self.weak(batch.images, step), batch.labels.uniform()
        ours, peers = (
            functional.cross_entropy(network(images).float(), targets, reduction="none")
            for network in (self.network, self.peer)
        )
        dropped = (s.noise_rate or 0.0) * ramp(step.progress, s.ramp_share)
        kept = max(1, int((1 - dropped) * len(images) + 1e-9))
        our_choice, peers_choice = (x.argsort(stable=True)[:kept] for x in (ours, peers))
        return Losses({"network": ours[peers_choice].mean(), "peer": peers[our_choice].mean()})

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser(network, self.settings) for network in (self.network, self.peer)]

    def learning_rates(self, step: Step) -> list[float]:
        return 2 * super().learning_rates(step)

    def optimiser_options(self, step: Step) -> dict[str, Any]:
        s = self.settings
        late = s.optimiser == "adam" and step.progress >= min(s.lr_milestones, default=1.0)
        return {"betas": (s.late_beta1, 0.999)} if late else {}
