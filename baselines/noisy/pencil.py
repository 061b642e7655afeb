"""PENCIL (Yi and Wu, 2019): the labels are parameters too, corrected by gradient descent.

It departs from the released code in these ways:

- The compatibility term has one softmax, where the release applies two.
- In the last part of the run the learning rate falls tenfold twice. The release rounds it to 0.
- Alpha is 0.1 and beta is 0.4. The release's defaults seem to be these, swapped.
- The labels move as they would with 10 classes, a batch of 128 and 130 visits, because alpha and
  lambda were chosen for that run. So in a short run, one visit takes several steps.
"""

import math
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings, store
from baselines.optimisation import lr_scale
from delta_core import Batch, Losses, Step, WeakLabels

START_LOGIT = 10.0
# The run that alpha and lambda were chosen for. It visits an image 130 times while labels learn.
PUBLISHED_BATCH_SIZE, PUBLISHED_CLASSES, PUBLISHED_VISITS = 128, 10, 130


@dataclass(frozen=True, kw_only=True)
class PencilSettings(ClassifierSettings):
    warmup_share: float = 0.21875  # This is 70 of the source's 320 epochs.
    finetune_share: float = 0.375  # This is 120 of them.
    finetune_lr: float | None = None
    compatibility_weight: float = 0.1
    entropy_weight: float = 0.4
    label_lr: float = 600.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "warmup_share")
        self.require_between(0, 1 - self.warmup_share, "finetune_share")
        self.require_between(0, math.inf, "compatibility_weight", "entropy_weight", "label_lr")
        rate = self.finetune_lr
        if rate is not None and not (isinstance(rate, int | float) and rate > 0):
            raise ValueError(f"finetune_lr must be positive, not {rate}")


class Pencil(Classifier):
    takes = frozenset({"clean", "noisy"})
    Settings = PencilSettings
    settings: PencilSettings
    label_logits: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.register_buffer("label_logits", START_LOGIT * labels.mask.float())

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, given = self.settings, batch.labels.uniform()
        logits = self.logits(self.weak(batch.images, step))
        if step.progress < s.warmup_share:
            return Losses({"classification": functional.cross_entropy(logits, given)})

        log_p, log_soft = logits.log_softmax(1), self.label_logits[batch.indices].log_softmax(1)
        p = log_p.exp()
        # KL(p || soft), the prediction first. Like the entropy, it is a mean over the classes.
        terms = {"classification": (p * (log_p - log_soft)).mean()}
        if self._finetuning(step):
            return Losses(terms)

        terms["entropy"] = -s.entropy_weight * (p * log_p).mean()
        # The third term, alpha x -log soft[given], has a gradient for the labels alone.
        return Losses(terms, notes={"p": p.detach()})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        if (p := losses.notes.get("p")) is None:
            return
        s, epochs = self.settings, step.total * len(batch.images) / len(self.label_logits)
        # A visit stands for several of the published run's, so that a label can move as far.
        # It takes as many small steps: one large one would swing between two classes.
        worth = PUBLISHED_VISITS / max(1.0, (1 - s.warmup_share - s.finetune_share) * epochs)
        repeats = max(1, round(worth))
        rate = s.label_lr / PUBLISHED_BATCH_SIZE * worth / repeats
        logits, given = self.label_logits[batch.indices], batch.labels.uniform()
        for _ in range(repeats):
            soft = logits.softmax(dim=1)
            gradient = (soft - p) / PUBLISHED_CLASSES + s.compatibility_weight * (soft - given)
            logits = logits - rate * gradient
        store(self.label_logits, batch.indices, logits)

    def learning_rates(self, step: Step) -> list[float]:
        s = self.settings
        lr = (s.finetune_lr or s.lr) if self._finetuning(step) else s.lr
        return [lr * lr_scale(s, step.progress)]

    def _finetuning(self, step: Step) -> bool:
        return step.progress >= 1 - self.settings.finetune_share
