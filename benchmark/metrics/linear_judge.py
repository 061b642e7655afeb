"""A judge for photographs: a linear classifier on the extractor's features of the clean images.

The small convolutional judge is too weak for them, and this one needs no training run.
"""

import torch
from torch import Tensor

SHRINKAGE = 0.1  # towards a round covariance, which keeps it invertible with few images
CHUNK_ROWS = 4096


class LinearJudge:
    """Linear discriminant analysis with equal priors, in closed form."""

    def __init__(self, vectors: Tensor, classes: Tensor, num_classes: int) -> None:
        means = torch.stack(
            [vectors[classes == c].double().mean(dim=0) for c in range(num_classes)]
        )
        scatter = means.new_zeros(vectors.shape[1], vectors.shape[1])
        for rows, labels in zip(vectors.split(CHUNK_ROWS), classes.split(CHUNK_ROWS), strict=True):
            residuals = rows - means[labels]
            scatter += residuals.T @ residuals
        covariance = (1 - SHRINKAGE) * scatter / len(vectors)
        covariance.diagonal().add_(SHRINKAGE * scatter.diagonal().mean() / len(vectors) + 1e-12)
        self._centre = means.mean(dim=0)
        self._weights = torch.linalg.solve(covariance, (means - self._centre).T)
        self._bias = -((means - self._centre) * self._weights.T).sum(dim=1) / 2

    def logits(self, vectors: Tensor) -> Tensor:
        chunks = vectors.split(CHUNK_ROWS)
        return torch.cat([(rows - self._centre) @ self._weights + self._bias for rows in chunks])
