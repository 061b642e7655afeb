"""Distribution alignment: predictions divided by their recent mean, so that no class dies out."""

import torch
from torch import Tensor, nn

from baselines.probabilities import normalised
from delta_core import Step


def aligned(probabilities: Tensor, mean: Tensor) -> Tensor:
    return normalised(probabilities / (mean + 1e-6))


class RecentMeans(nn.Module):
    """It keeps the mean prediction of each of the last `steps` batches."""

    means: Tensor

    def __init__(self, num_classes: int, steps: int = 32) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(steps, num_classes))

    def with_batch(self, probabilities: Tensor, step: Step) -> Tensor:
        """Return what `means` becomes once this step is done."""
        means = self.means.clone()
        means[step.index % len(means)] = probabilities.mean(dim=0)
        return means

    def align(self, probabilities: Tensor, step: Step) -> Tensor:
        means = self.with_batch(probabilities, step)
        return aligned(probabilities, means[: step.index + 1].mean(dim=0))

    def record(self, probabilities: Tensor, step: Step) -> None:
        self.means.copy_(self.with_batch(probabilities, step))
