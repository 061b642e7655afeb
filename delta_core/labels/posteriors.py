"""The paper's posteriors p(y | x, z), from the teacher's logits and a weak label (Eqs. 11-13)."""

import math

import torch
from torch import Tensor

LEAST_PROBABILITY = 1e-4  # This is the value of Liu et al. (2020).


def candidate_posterior(teacher_logits: Tensor, mask: Tensor) -> Tensor:
    """Eq. 12, and with it Eq. 13: a lone label stays one-hot and a full row gets the teacher's."""
    return teacher_logits.masked_fill(~mask, -math.inf).softmax(dim=1)


def elr_target(logits: Tensor, teacher_logits: Tensor, label: Tensor, strength: float) -> Tensor:
    """Eq. 11, with Eq. 18's lambda as `strength`. Rows sum to 1 but may have negative entries.

    As printed it is 0/0 when both networks are sure. This equal form is not:
    label + lambda (f - q), where q is f_theta (1 - f_phi) normalised in log space.
    """
    log_f = logits.detach().log_softmax(dim=1)
    q = (log_f + _log_complement(teacher_logits.detach())).softmax(dim=1)
    return label + strength * (log_f.exp() - q)


def elr_clamp(target: Tensor, logits: Tensor) -> Tensor:
    """ELR's clamp: a negative entry stops pushing once its class's probability is under 1e-4.

    Without it Eq. 10 has no floor, and raises that class's denoising error for ever.
    """
    spent = logits.detach().log_softmax(dim=1) < math.log(LEAST_PROBABILITY)
    return target.masked_fill(spent & (target < 0), 0)


def clip_to_simplex(target: Tensor) -> Tensor:
    """Turn Eq. 11's signed target into weights for Eq. 6."""
    clipped = target.clamp(min=0)
    return clipped / clipped.sum(dim=1, keepdim=True)


def entropy_nats(posterior: Tensor) -> Tensor:
    return -torch.special.xlogy(posterior, posterior).sum(dim=1)


def _log_complement(logits: Tensor) -> Tensor:
    """Compute log(1 - softmax). The top class would lose its digits, so its rivals are summed."""
    log_p = logits.log_softmax(dim=1)
    top = log_p.argmax(dim=1, keepdim=True)
    rivals = log_p.scatter(1, top, -math.inf)
    return (-rivals.exp()).log1p().scatter(1, top, rivals.logsumexp(dim=1, keepdim=True))
