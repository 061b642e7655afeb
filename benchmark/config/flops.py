"""The size of a built-in network, as torch counts it on tensors that hold no data.

This is the one part of planning that needs torch. The counts are cached, so that only the first
dry run with a network waits for it.
"""

import json
import pkgutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmark.config.cell import settings_id
from benchmark.config.library_defaults import library_sha256
from benchmark.support.files import write_json

DENOISERS = tuple(f"delta_core.{at}{x}" for at in ("", "networks.") for x in ("MLP", "DDPMpp"))
CLASSIFIERS = ("baselines.WideResNet", "baselines.ClassifierMLP")
OF_NOISED_IMAGES = ("baselines.NoiseLevelResNet", "baselines.NoiseLevelMLP")


@dataclass(frozen=True)
class Network:
    target: str
    settings_json: str
    image_shape: tuple[int, ...]
    classes: int
    cache_dir: Path | None

    @property
    def generates(self) -> bool:
        return self.target in DENOISERS

    @property
    def parameters(self) -> int | None:
        """This is None for a network that is not built in, or that refuses its settings."""
        known = self.target in DENOISERS + CLASSIFIERS + OF_NOISED_IMAGES
        return _cached_count(self, 1)[0] if known else None

    def flop(self, passes: int) -> int:
        """Count one image's forward passes. A denoiser shares some work between its conditions."""
        if self.generates and passes:
            return _cached_count(self, passes)[1]
        return passes * _cached_count(self, 1)[1]


@cache
def _cached_count(network: Network, conditions: int) -> tuple[int | None, int]:
    if network.cache_dir is None:
        return _count(network, conditions)
    key = settings_id([repr(replace(network, cache_dir=None)), conditions, library_sha256()])
    path = network.cache_dir / "flops" / f"{key}.json"
    with suppress(OSError, ValueError, TypeError):
        parameters, flop = json.loads(path.read_bytes())
        return parameters, flop
    counted = _cached_count(replace(network, cache_dir=None), conditions)
    with suppress(OSError):  # A dry run must also work where the cache cannot be written.
        write_json(path, counted)
    return counted


def _count(network: Network, conditions: int) -> tuple[int | None, int]:
    """Return the parameters, and the operations of a pass, in which a multiply-add counts as 2."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    settings, shape = json.loads(network.settings_json), network.image_shape
    build = pkgutil.resolve_name(network.target)  # Its module must be imported on a real device.
    with torch.device("meta"), torch.no_grad():
        try:
            # Once transformers has loaded a model, torch.linspace may ignore the default device.
            built = build(shape, network.classes, **settings).to("meta").eval()
        except (TypeError, ValueError):  # Building the cell reports these, with a better message.
            return None, 0
        inputs = [torch.zeros(1, *shape)]
        if network.generates:
            inputs += [torch.zeros(1), torch.zeros(1, conditions, network.classes)]
        elif network.target in OF_NOISED_IMAGES:
            labels = [torch.zeros(1, network.classes)] if settings.get("reads_labels") else []
            inputs += [torch.zeros(1), *labels]
        with FlopCounterMode(display=False) as counter:
            built(*inputs)
    return sum(weights.numel() for weights in built.parameters()), counter.get_total_flops()
