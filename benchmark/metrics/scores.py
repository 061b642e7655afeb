"""Table 1's seven metrics (Appendix D.1)."""

from statistics import fmean

import torch
from torch import Tensor

from benchmark.metrics.extractor import Features
from benchmark.metrics.frechet import frechet_distance
from benchmark.metrics.neighbours import density_coverage


def inception_score(logits: Tensor) -> float:
    """exp E KL(p(y | x) || p(y)) in one split, so the samples' order does not matter."""
    p = logits.double().softmax(dim=1)
    marginal = p.mean(dim=0)
    entropy = torch.special.entr
    return float((entropy(marginal).sum() - entropy(p).sum(dim=1).mean()).exp())


def agreement_percent(logits: Tensor, classes: Tensor) -> float:
    return 100 * int((logits.argmax(dim=1) == classes).sum()) / len(classes)


def generation_scores(
    real: Features,
    real_classes: Tensor | None,
    fake: Features,
    fake_classes: Tensor,
    k: int,
    device: torch.device | None = None,
) -> dict[str, float]:
    """Pooled scores, and as cw_* their unweighted means over the requested classes.

    Without `real_classes` there are no cw_*.
    """
    scores = _set_scores(real.vectors, fake.vectors, k, device)
    if real_classes is not None:
        by_class = [
            _set_scores(real.vectors[real_classes == c], fake.vectors[fake_classes == c], k, device)
            for c in fake_classes.unique()
        ]
        scores |= {f"cw_{name}": fmean(one[name] for one in by_class) for name in scores}
    if fake.logits is not None:
        scores["is"] = inception_score(fake.logits)
    return scores


def _set_scores(
    real: Tensor, fake: Tensor, k: int, device: torch.device | None
) -> dict[str, float]:
    real, fake = real.to(device), fake.to(device)
    density, coverage = density_coverage(real, fake, k)
    return {"fid": frechet_distance(real, fake), "density": density, "coverage": coverage}
