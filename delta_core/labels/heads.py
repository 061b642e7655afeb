"""The probe's linear classifier, whose last row of weights is its bias."""

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.label_model import minimise


def unit_rows(features: Tensor, centre: Tensor) -> Tensor:
    centred = features - centre
    return centred.div_(centred.norm(dim=1, keepdim=True).clamp(min=1e-12))


def logits_of(features: Tensor, head: Tensor) -> Tensor:
    return features @ head[:-1] + head[-1]


def fit_head(
    features: Tensor,
    targets: Tensor,
    weight_decay: float,
    start: Tensor | None,
    balanced: bool = True,
) -> Tensor:
    """Fit a logistic regression. If it is `balanced`, its logits hold no class prior."""
    classes = targets.shape[1]
    decay, inputs = weight_decay / classes, functional.pad(features, (0, 1), value=1.0)
    targets = targets / (targets.sum(dim=0) + 1 if balanced else 1)
    targets /= targets.sum().clamp(min=1e-6)
    # In the basis of a rough Hessian, L-BFGS needs about a quarter of the steps.
    hessian = (inputs * targets.sum(dim=1, keepdim=True)).T @ inputs / classes
    hessian.diagonal().add_(2 * decay)
    root = torch.linalg.cholesky(hessian.cpu().double()).to(inputs).T
    weights = inputs.new_zeros(len(root), classes) if start is None else (root @ start).contiguous()

    def head() -> Tensor:
        return torch.linalg.solve_triangular(root, weights, upper=True)

    def loss() -> Tensor:
        now = head()
        return decay * now[:-1].square().sum() - (targets * (inputs @ now).log_softmax(1)).sum()

    minimise(loss, [weights], steps=20, tolerance=1e-5)
    return head()
