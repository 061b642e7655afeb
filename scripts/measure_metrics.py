"""The metrics at the paper's size: their peak memory, and the Frechet distance against clean-fid's.

python scripts/measure_metrics.py
"""

import resource
import sys
import time
import warnings

import torch

from benchmark.evaluation.extractors import Features
from benchmark.evaluation.metrics import generation_scores

IMAGES, DIMENSIONS, CLASSES, LOGITS = 50_000, 2048, 10, 1008


def features(shift: float, mixing: torch.Tensor) -> torch.Tensor:
    """Correlated and not negative, as Inception's are."""
    latent = (shift + torch.randn(IMAGES, len(mixing))) @ mixing
    return latent.add_(torch.randn_like(latent), alpha=0.3).relu_()


def main() -> None:
    torch.manual_seed(0)
    mixing = torch.randn(64, DIMENSIONS) / 8
    real, fake = features(0.0, mixing), features(0.1, mixing)
    classes, logits = torch.arange(IMAGES) % CLASSES, torch.randn(IMAGES, LOGITS)
    started = time.monotonic()
    scores = generation_scores(Features(real), classes, Features(fake, logits), classes, k=3)
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes
    print(f"{scores}\n{time.monotonic() - started:.0f} s, peak memory {peak_bytes / 1e9:.2f} GB")

    from cleanfid.fid import fid_from_feats

    with warnings.catch_warnings(action="ignore"):
        theirs = fid_from_feats(real.double().numpy(), fake.double().numpy())
    print(f"clean-fid {theirs}, relative difference {abs(scores['fid'] / theirs - 1):.1e}")


if __name__ == "__main__":
    main()
