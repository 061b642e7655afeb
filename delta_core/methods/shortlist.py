"""With many classes, only the few that matter for an image get a gradient."""

import math
from dataclasses import dataclass

from torch import Tensor

from delta_core.diffusion.denoiser import every_class


@dataclass(frozen=True)
class Shortlist:
    """It holds B x K class indices. None stands for all classes, and then nothing is changed."""

    classes: Tensor | None

    @classmethod
    def of(cls, prediction: Tensor, posterior: Tensor, size: int) -> "Shortlist":
        """Take the posterior's best class, and then those that it and the prediction weigh most."""
        best = posterior.argmax(dim=1, keepdim=True)
        rank = (prediction + posterior).scatter(1, best, 3.0)
        return cls(rank.topk(size, dim=1).indices)

    def conditions(self, images: Tensor, num_classes: int) -> Tensor:
        """Return the B x K x C conditions for the denoiser."""
        conditions = every_class(images, num_classes)
        return conditions if self.classes is None else conditions[0][self.classes]

    def widen(self, logits: Tensor, num_classes: int) -> Tensor:
        """Turn B x K logits into B x C."""
        if self.classes is None:
            return logits
        left_out = logits.new_full((len(logits), num_classes), -math.inf)
        return left_out.scatter(1, self.classes, logits)

    def narrow(self, weights: Tensor) -> Tensor:
        """Turn B x C weights into B x K that sum to 1 again."""
        if self.classes is None:
            return weights
        kept = weights.gather(1, self.classes)
        return kept / kept.sum(dim=1, keepdim=True)

    def pick(self, logits: Tensor) -> Tensor:
        """Turn B x C logits into B x K."""
        return logits if self.classes is None else logits.gather(1, self.classes)


EVERY_CLASS = Shortlist(None)
