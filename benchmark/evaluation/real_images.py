"""The scores of real test images in place of samples: what a perfect generator would get."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from benchmark.config.cell import settings_id
from benchmark.datasets.cache import cached_tensors
from benchmark.datasets.image_set import Split


def real_image_scores(
    test: Split,
    requested: Tensor,
    score: Callable[[Split], dict[str, float]],
    how: object,
    cache_dir: Path,
) -> dict[str, float] | None:
    """`score` of as many images of each class as were `requested`, if there are that many.

    All cells of a table share them, so they are cached. `how` holds all else that they depend on.
    """
    wanted = requested.bincount()
    test = test[test.first_of_each_class(int(wanted.max())) & (test.labels < len(wanted))]
    if torch.from_numpy(test.labels).bincount(minlength=len(wanted)).min() < 2:
        return None

    def compute() -> dict[str, Tensor]:
        return {name: torch.tensor(x, dtype=torch.double) for name, x in score(test).items()}

    path = cache_dir / "features" / f"scores-{settings_id([test.sha256(), how])}.safetensors"
    found = cached_tensors(path, "the real images' scores", compute)
    return {"samples": len(test), **{name: float(found[name]) for name in sorted(found)}}
