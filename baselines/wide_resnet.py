"""The Wide-ResNet of Zagoruyko and Komodakis (2016). Table 3's is depth 40, widened 10 times."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

# Of a GPU's memory. It is low enough for the paper's largest batches to fit into 40 GB.
RECOMPUTE_ABOVE_SHARE = 0.25


class WideResNet(nn.Module):
    """It maps images in [-1, 1] to logits, as `head(features(images))`."""

    def __init__(
        self, image_shape: Sequence[int], num_classes: int, depth: int = 40, widen: int = 10
    ) -> None:
        super().__init__()
        if depth < 10 or (depth - 4) % 6:
            raise ValueError(f"depth must be one of 10, 16, 22, 28, 34, 40, ..., not {depth}")
        if widen < 1:
            raise ValueError(f"widen must be at least 1, not {widen}")
        width = 16
        layers: list[nn.Module] = [_convolution(image_shape[0], width, 3)]
        for stage in range(3):
            for number in range((depth - 4) // 6):
                outputs = 16 * widen * 2**stage
                layers.append(_Block(width, outputs, stride=2 if stage and not number else 1))
                width = outputs
        self.body = nn.Sequential(*layers, _activation(width))
        self.head = nn.Linear(width, num_classes)
        self.reset_parameters()
        self.to(memory_format=torch.channels_last)

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        nn.init.zeros_(self.head.bias)

    def features(self, images: Tensor) -> Tensor:
        return self.body(images.contiguous(memory_format=torch.channels_last)).mean(dim=(2, 3))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activation = _activation(inputs)
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            _activation(outputs),
            _convolution(outputs, outputs, 3),
        )
        self.projection = _convolution(inputs, outputs, 1, stride) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        """To save memory it can keep only `x`, a quarter of its activations, and recompute.

        The result is the same. Splitting the batch would change batch norm's statistics.
        """
        if not (self.training and x.requires_grad and short_of_memory(x.device)):
            return self._compute(x)

        def contexts() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
            return nullcontext(), self._keeping_statistics()

        return checkpoint(self._compute, x, use_reentrant=False, context_fn=contexts)

    def _compute(self, x: Tensor) -> Tensor:
        activated = self.activation(x)
        shortcut = x if self.projection is None else self.projection(activated)
        return shortcut + self.residual(activated)

    @contextmanager
    def _keeping_statistics(self) -> Iterator[None]:
        """The second pass updates copies of the running statistics, which are then dropped."""
        norms = [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)]
        buffers = [(norm, *named) for norm in norms for named in norm.named_buffers()]
        for norm, name, buffer in buffers:
            setattr(norm, name, buffer.clone())
        try:
            yield
        finally:
            for norm, name, buffer in buffers:
                setattr(norm, name, buffer)


def short_of_memory(device: torch.device) -> bool:
    if device.type != "cuda" or torch.compiler.is_compiling():
        return False
    total_bytes = torch.cuda.get_device_properties(device).total_memory
    return torch.cuda.memory_allocated(device) > RECOMPUTE_ABOVE_SHARE * total_bytes


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def _activation(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True))
