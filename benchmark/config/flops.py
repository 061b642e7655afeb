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
from benchmark.config.hub import short_name
from benchmark.config.library_defaults import library_sha256
from benchmark.config.networks import PRETRAINED
from benchmark.support.files import write_json

_NAMES = ("MLP", "DDPMpp", "DiT")
DENOISERS = tuple(f"delta_core.{at}{name}" for at in ("", "networks.") for name in _NAMES)
CLASSIFIERS = ("baselines.WideResNet", "baselines.ClassifierMLP")
OF_NOISED_IMAGES = ("baselines.NoiseLevelResNet", "baselines.NoiseLevelMLP")
# This U-Net is counted here, as planning does not read a model's files: its weights, and one pass.
FINE_TUNED = {"google/ddpm-cifar10-32": (35_746_307, 12_100_000_000)}


@dataclass(frozen=True)
class Network:
    target: str
    settings_json: str
    image_shape: tuple[int, ...]
    classes: int
    cache_dir: Path | None

    @property
    def generates(self) -> bool:
        return self.target in (*DENOISERS, PRETRAINED)

    @property
    def parameters(self) -> int | None:
        """This is None for a network that is not built in, or that refuses its settings."""
        known = self.target in (*DENOISERS, *CLASSIFIERS, *OF_NOISED_IMAGES, PRETRAINED)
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
    settings, shape = json.loads(network.settings_json), network.image_shape
    if network.target == PRETRAINED:
        weights, flop = FINE_TUNED.get(short_name(settings["model"]), (None, 0))
        passes = 1 if settings.get("head_width") else conditions
        return weights, passes * flop * shape[1] * shape[2] // 32**2

    import torch
    from torch.utils.flop_counter import FlopCounterMode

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
