"""Independent random streams named by a seed and a purpose, so that no RNG state needs saving."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch


def derive_seed(seed: int, *keys: int | str) -> int:
    digest = hashlib.sha256(repr((seed, *keys)).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1


def stream(seed: int, *keys: int | str) -> torch.Generator:
    """The generator is on the CPU, so its draws are the same whichever device then uses them."""
    return torch.Generator().manual_seed(derive_seed(seed, *keys))


def sample_noise(
    classes: Sequence[int], count: int, image_shape: Sequence[int], seed: int
) -> torch.Tensor:
    """Draw `count` images of unit noise for each class. They do not depend on the other classes."""
    shape = (count, *image_shape)
    return torch.cat([torch.randn(shape, generator=stream(seed, "sample", c)) for c in classes])


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, which initialisers and dropout use, then put them back."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
