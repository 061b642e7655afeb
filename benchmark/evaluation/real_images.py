"""The scores of real test images in place of samples: what a perfect generator would get."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from benchmark.config.cell import settings_id
from benchmark.datasets.cache import cached_tensors
from benchmark.datasets.image_set import Split


def in_place_of_samples(test: Split, requested: Tensor) -> Tensor | None:
    """A mask of up to as many images of each class as were `requested`, if each has two."""
    wanted = requested.bincount()
    rows = test.first_of_each_class(int(wanted.max())) & (test.labels < len(wanted))
    fewest = torch.from_numpy(test.labels[rows]).bincount(minlength=len(wanted)).min()
    return torch.from_numpy(rows) if fewest >= 2 else None


def real_image_scores(
    test: Split,
    requested: Tensor,
    score: Callable[[Split], dict[str, float]],
    how: object,
    cache_dir: Path,
) -> dict[str, float] | None:
    """`score` of as many images of each class as were `requested`, if there are that many.

    `how` holds all else that they depend on.
    """
    if (rows := in_place_of_samples(test, requested)) is None:
        return None
    test = test[rows.numpy()]
    found = shared_scores([test.sha256(), how], lambda: score(test), cache_dir)
    return {"samples": len(test), **found}


def shared_scores(
    about: object, score: Callable[[], dict[str, float]], cache_dir: Path
) -> dict[str, float]:
    """A table's cells share a control's scores, so they are cached by what they are `about`."""

    def compute() -> dict[str, Tensor]:
        return {name: torch.tensor(x, dtype=torch.double) for name, x in score().items()}

    path = cache_dir / "features" / f"scores-{settings_id(about)}.safetensors"
    found = cached_tensors(path, "a control's scores", compute)
    return {name: float(found[name]) for name in sorted(found)}
