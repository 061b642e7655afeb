"""PRODEN (Lv et al., 2020): weight the candidates by the prediction at the image's last visit.

Unlike the released code, this keeps the candidate set apart from the weights, because a weight that
underflows would otherwise lose its candidate.
"""

from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, store
from baselines.probabilities import softmax_within
from delta_core import Batch, Losses, Step, WeakLabels


class Proden(Classifier):
    takes = frozenset({"clean", "ambiguous"})
    weights: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.register_buffer("weights", labels.uniform())

    def losses(self, batch: Batch, step: Step) -> Losses:
        logits = self.logits(self.weak(batch.images, step))
        loss = functional.cross_entropy(logits, self.weights[batch.indices])
        weights = softmax_within(logits.detach(), batch.labels.mask)
        return Losses({"classification": loss}, notes={"weights": weights})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        store(self.weights, batch.indices, losses.notes["weights"])
