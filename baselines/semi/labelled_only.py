"""Cross-entropy on the labelled images alone: the control for few labels."""

from torch.nn import functional

from baselines.semi.averaged import AveragedClassifier
from delta_core import Batch, Losses, Step


class LabelledOnly(AveragedClassifier):
    """At each step it sees the labelled images that the semi-supervised methods see."""

    def losses(self, batch: Batch, step: Step) -> Losses:
        labelled, _ = self.parts(batch)
        logits = self.logits(self.weak(labelled.images, step))
        return Losses({"labelled": functional.cross_entropy(logits, labelled.labels.uniform())})
