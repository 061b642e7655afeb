"""The ResNet that TDSM and SBDC run on noised images. The defaults are CIFAR's ResNet-18."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.networks.ddpmpp import Embedding


class NoiseLevelResNet(nn.Module):
    """Each entry of `blocks` is a stage, after which the embedding shifts every channel.

    It gives a logit for each class; or, if it `reads_labels`, one for the pair of image and label.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        width: int = 64,
        blocks: Sequence[int] = (2, 2, 2, 2),
        reads_labels: bool = False,
    ) -> None:
        super().__init__()
        if width < 2 or not blocks or not all(isinstance(n, int) and n > 0 for n in blocks):
            raise ValueError("width must be at least 2, and blocks must list whole numbers above 0")
        self.embedding = Embedding(2 * width, num_classes)
        self.stem = nn.Sequential(*_normed(image_shape[0], width, 3), nn.ReLU())
        self.stages, self.shifts, now = nn.ModuleList(), nn.ModuleList(), width
        for number, count in enumerate(blocks):
            outputs = width * 2**number
            first = _Block(now, outputs, stride=2 if number else 1)
            rest = [_Block(outputs, outputs, stride=1) for _ in range(count - 1)]
            self.stages.append(nn.Sequential(first, *rest))
            self.shifts.append(nn.Linear(8 * width, outputs))
            now = outputs
        self.head = nn.Linear(now, 1 if reads_labels else num_classes)
        self.reads_labels = reads_labels

    def accept_augmentation(self, inputs: int) -> None:
        self.embedding.accept_augmentation(inputs)

    def forward(
        self,
        scaled: Tensor,
        c_noise: Tensor,
        labels: Tensor | None = None,
        augmentation: Tensor | None = None,
    ) -> Tensor:
        if labels is None:
            labels = scaled.new_zeros(len(scaled), self.embedding.of_class.in_features)
        embedding = self.embedding(c_noise, labels[:, None], augmentation)[:, 0]
        h = self.stem(scaled.contiguous(memory_format=torch.channels_last))
        for stage, shift in zip(self.stages, self.shifts, strict=True):
            h = stage(h) + shift(embedding)[:, :, None, None]
        return self.head(h.mean(dim=(2, 3)))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_normed(inputs, outputs, 3, stride), nn.ReLU(), *_normed(outputs, outputs, 3)
        )
        projection = _normed(inputs, outputs, 1, stride) if stride > 1 else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, h: Tensor) -> Tensor:
        return functional.relu(self.residual(h) + self.shortcut(h))


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]
