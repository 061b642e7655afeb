"""Small pieces of the classifiers' losses. Each works row by row."""

import torch
from torch import Tensor


def normalised(weights: Tensor) -> Tensor:
    """Divide each row by its sum. A row of zeros stays as it is."""
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(weights.dtype).tiny)


def softmax_within(logits: Tensor, mask: Tensor) -> Tensor:
    """Restrict the softmax to `mask` and normalise it again, in a form that cannot underflow."""
    return logits.masked_fill(~mask, -torch.inf).softmax(dim=-1)


def kl_divergence(target: Tensor, log_probabilities: Tensor) -> Tensor:
    """Return KL(target || p), summed over the classes, with 0 log 0 = 0."""
    return (target.xlogy(target) - target * log_probabilities).sum(dim=-1)


def log_complement(logits: Tensor) -> Tensor:
    """Return log(1 - p) for each class. Adding 1e-7 keeps it finite where p is 1."""
    return (1 + 1e-7 - logits.softmax(dim=-1)).log()
