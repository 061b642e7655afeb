"""The baselines' networks in a space of features, in place of their ResNets."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from delta_core.networks.ddpmpp import Embedding


class ClassifierMLP(nn.Module):
    """It has `depth` hidden layers and a linear head."""

    def __init__(
        self, image_shape: Sequence[int], num_classes: int, width: int = 128, depth: int = 2
    ) -> None:
        super().__init__()
        self.layers = _hidden_layers(math.prod(image_shape), width, depth)
        self.head = nn.Linear(width, num_classes)

    def features(self, images: Tensor) -> Tensor:
        return self.layers(images.flatten(1))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class NoiseLevelMLP(nn.Module):
    """As in `NoiseLevelResNet`, the embedding shifts every channel after each hidden layer."""

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        width: int = 128,
        depth: int = 2,
        reads_labels: bool = False,
    ) -> None:
        super().__init__()
        if width % 8:
            raise ValueError(f"width must be a multiple of 8, not {width}")
        self.layers = _hidden_layers(math.prod(image_shape), width, depth + 1)
        self.embedding = Embedding(width // 4, num_classes)
        self.shifts = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.head = nn.Linear(width, 1 if reads_labels else num_classes)
        self.reads_labels = reads_labels

    def forward(self, scaled: Tensor, c_noise: Tensor, labels: Tensor | None = None) -> Tensor:
        if labels is None:
            labels = scaled.new_zeros(len(scaled), self.embedding.of_class.in_features)
        embedding, h = self.embedding(c_noise, labels[:, None], None)[:, 0], scaled.flatten(1)
        # One more layer follows the last shift, or a label could not interact with the image.
        *layers, last = self.layers
        for layer, shift in zip(layers, self.shifts, strict=True):
            h = layer(h) + shift(embedding)
        return self.head(last(h))


def _hidden_layers(inputs: int, width: int, depth: int) -> nn.Sequential:
    if width < 1 or depth < 1:
        raise ValueError("width and depth must be at least 1")
    sizes = [inputs] + [width] * (depth - 1)
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(size, width), nn.LayerNorm(width), nn.ReLU()) for size in sizes)
    )
