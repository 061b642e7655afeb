"""Cross-entropy on the labels as given: the control for noisy labels."""

from torch.nn import functional

from baselines.classifier import Classifier
from delta_core import Batch, Losses, Step


class CE(Classifier):
    takes = frozenset({"clean", "noisy"})

    def losses(self, batch: Batch, step: Step) -> Losses:
        logits = self.logits(self.weak(batch.images, step))
        return Losses({"classification": functional.cross_entropy(logits, batch.labels.uniform())})
