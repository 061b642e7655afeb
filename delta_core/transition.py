"""A posterior for noisy labels that is not the paper's: Bayes' rule with a learned noise model."""

import torch
from torch import Tensor, nn

from delta_core.devices import autocasting


class Transition(nn.Module):
    """T[y, z] = p(given label z | true class y), learned by online EM. It needs no noise rate.

    The counts fade by `momentum` a step. They start as `prior_images` images' worth of a matrix
    with `diagonal` on its diagonal.
    """

    counts: Tensor

    def __init__(
        self,
        num_classes: int,
        diagonal: float = 0.8,
        momentum: float = 0.99,
        prior_images: float = 640,
    ) -> None:
        super().__init__()
        start = torch.full((num_classes, num_classes), (1 - diagonal) / (num_classes - 1))
        self.register_buffer("counts", start.fill_diagonal_(diagonal) * prior_images / num_classes)
        self.momentum = momentum

    @property
    def matrix(self) -> Tensor:
        # The floor keeps a flip that has faded to zero possible, and an unseen class's row defined.
        counts = self.counts.clamp(min=1e-8)
        return counts / counts.sum(dim=1, keepdim=True)

    def posterior(self, teacher_logits: Tensor, label: Tensor) -> Tensor:
        """E step: p(y | x, z) is proportional to T[y, z] p(y | x). `label` is one-hot, B x C."""
        with autocasting(label.device, None):
            return (teacher_logits + (label @ self.matrix.T).log()).softmax(dim=1)

    @torch.no_grad()
    def update(self, posterior: Tensor, label: Tensor) -> None:
        """M step. A row of zeros in `posterior` leaves that image out."""
        with autocasting(label.device, None):
            self.counts.mul_(self.momentum).add_(posterior.T @ label)
