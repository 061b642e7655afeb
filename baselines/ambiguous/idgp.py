"""IDGP (Qiao et al., 2023): one network finds the true class, and one models the candidate sets.

The first is called f, and is the one that is evaluated. The second, g, predicts how wrong classes
join a set. The losses follow the released code.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, TwoViewSettings, fresh_copy, store
from baselines.optimisation import lr_scale, make_optimiser, ramp
from baselines.probabilities import kl_divergence, softmax_within
from delta_core import Batch, Losses, Step, WeakLabels


@dataclass(frozen=True, kw_only=True)
class IDGPSettings(TwoViewSettings):
    strong_view: str = "autoaugment"
    strong_copies: int = 0
    warmup_share: float = 0.03
    ramp_share: float = 0.2
    f_temperature: float = 1.0  # This is the source's T1.
    g_temperature: float = 1.0  # This is its T2.
    alpha: float = 1.0
    beta: float = 1.0
    gamma: float = 1.0
    theta: float = 1.0
    g_lr: float | None = None
    g_weight_decay: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 0.5, "warmup_share")
        self.require_between(0, 1, "ramp_share")
        self.require_positive("f_temperature", "g_temperature")
        self.require_between(0, math.inf, "strong_copies", "alpha", "beta", "gamma", "theta")
        for name in ("g_lr", "g_weight_decay"):
            if not isinstance(value := getattr(self, name) or 0, int | float) or value < 0:
                raise ValueError(f"{name} must be a number of at least 0, not {value}")


def inverse_odds_weights(g_logits: Tensor, mask: Tensor, likeliest: Tensor) -> Tensor:
    """Omega is (1 - g) / g over the candidates, but g / (1 - g) for the likeliest one."""
    is_likeliest = likeliest[:, None] == torch.arange(mask.shape[1], device=mask.device)
    return softmax_within(torch.where(is_likeliest, g_logits, -g_logits), mask)


class IDGP(Classifier):
    """`network` is f, and is the one that is evaluated. `joining` is g."""

    takes = frozenset({"clean", "ambiguous"})
    Settings = IDGPSettings
    settings: IDGPSettings
    d: Tensor  # These keep f's and g's outputs on the candidates, from each image's last visit.
    b: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.joining = fresh_copy(self.network)
        self.register_buffer("d", labels.uniform())
        self.register_buffer("b", labels.mask.float())

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, size, count = self.settings, len(batch.images), 1 + self.settings.strong_copies
        views = [self.weak(batch.images, step)]
        if s.strong_copies:
            views += self.strong(batch.images, step, s.strong_copies).split(size)
        mask, d, b = (
            x.repeat(count, 1)
            for x in (batch.labels.mask, self.d[batch.indices], self.b[batch.indices])
        )
        warmup_steps = math.ceil(s.warmup_share * step.total)
        f_alone, g_alone = step.index < warmup_steps, warmup_steps <= step.index < 2 * warmup_steps

        rows, notes = {}, {}  # Each image of each view gets a loss.
        if not g_alone:
            zf = torch.cat([self.logits(view) for view in views])
            f = zf / s.f_temperature
            rows["f"] = functional.cross_entropy(f, d, reduction="none")
            u = softmax_within(f.detach(), mask)
            notes["d"] = u[:size]
        if not f_alone:
            zg = torch.cat([self.joining(view).float() for view in views])
            g = zg / s.g_temperature
            rows["g"] = _binary_cross_entropy(g, b)
            notes["b"] = (mask * g.detach().sigmoid())[:size]
        if not f_alone and not g_alone:
            r = ramp((step.index - 2 * warmup_steps) / step.total, s.ramp_share)
            omega = inverse_odds_weights(g.detach(), mask, d.argmax(dim=1))
            rows["f"] = (
                s.alpha * rows["f"]
                + s.beta * functional.cross_entropy(f, omega, reduction="none")
                + r * kl_divergence(d, zf.log_softmax(dim=1))
            )
            rows["g"] = (
                s.theta * rows["g"]
                + s.gamma * _binary_cross_entropy(g, mask.float())
                - s.gamma * (u * functional.logsigmoid(-g)).sum(dim=1)
                + r * kl_divergence(b, functional.logsigmoid(zg))
            )
        return Losses({name: loss.sum() / size for name, loss in rows.items()}, notes=notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        for name, rows in losses.notes.items():
            store(self.get_buffer(name), batch.indices, rows)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        s = self.settings
        decay = s.weight_decay if s.g_weight_decay is None else s.g_weight_decay
        return [*super().optimisers(), make_optimiser(self.joining, replace(s, weight_decay=decay))]

    def learning_rates(self, step: Step) -> list[float]:
        s = self.settings
        rates = [s.lr, s.lr if s.g_lr is None else s.g_lr]
        return [lr * lr_scale(s, step.progress) for lr in rates]


def _binary_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none").sum(dim=1)
