"""DDPM++ (Song et al. 2021), the U-Net of EDM and of the paper."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.networks.unet_blocks import (
    NEAR_ZERO_GAIN,
    Block,
    GroupNorm,
    convolution,
    for_each_condition,
    linear,
)
from delta_core.support.checks import check_head


class Embedding(nn.Module):
    """Embeds the noise level, the class and the augmentation, for each image and condition."""

    frequencies: Tensor

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        frequencies = 10_000 ** -torch.linspace(0, 1, width // 2)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.of_class = linear(num_classes, width)
        self.of_augmentation: nn.Linear | None = None
        self.mix = nn.Sequential(
            linear(width, 4 * width), nn.SiLU(), linear(4 * width, 4 * width), nn.SiLU()
        )

    def accept_augmentation(self, inputs: int) -> None:
        if self.of_augmentation is None:
            layer = linear(inputs, self.of_class.out_features, bias=False)
            self.of_augmentation = layer.to(self.of_class.weight)

    def forward(self, c_noise: Tensor, conditions: Tensor, augmentation: Tensor | None) -> Tensor:
        angles = c_noise[:, None] * self.frequencies
        of_image = torch.cat([angles.sin(), angles.cos()], dim=1)
        if augmentation is not None and self.of_augmentation is not None:
            of_image = of_image + self.of_augmentation(augmentation)
        of_class = self.of_class(conditions * math.sqrt(conditions.shape[-1]))
        return self.mix(of_image[:, None] + of_class)


class ClassHead(nn.Module):
    """Gives each class a last convolution of its own, after a trunk that never saw the class.

    Any `blocks` come before that, and run for each class too.
    """

    def __init__(
        self, inputs: int, width: int, blocks: int, embedding: int, colours: int, num_classes: int
    ) -> None:
        super().__init__()
        self.narrow = convolution(inputs, width, kernel=1)
        self.blocks = nn.ModuleList(
            Block(width, width, embedding, 0.0, False, 1) for _ in range(blocks)
        )
        self.kernels = linear(num_classes, colours * width * 9, NEAR_ZERO_GAIN, bias=False)

    def forward(self, features: Tensor, conditions: Tensor, embedding: Tensor) -> Tensor:
        (count, each), sides = conditions.shape[:2], features.shape[2:]
        h = self.narrow(features)
        for block in self.blocks:
            h = block(h, embedding)
        if not self.blocks and each >= conditions.shape[2]:  # One call applies every kernel.
            kernels = self.kernels.weight.T.reshape(-1, h.shape[1], 3, 3)
            by_class = functional.conv2d(functional.silu(h), kernels, padding=1)
            mixed = conditions @ by_class.reshape(count, conditions.shape[2], -1)
            return mixed.reshape(count, each, -1, *sides)
        # A product of matrices applies only the requested classes' kernels.
        patches = functional.unfold(functional.silu(h), 3, padding=1)
        kernels = self.kernels(conditions).reshape(len(h), -1, patches.shape[1])
        return (kernels @ patches).reshape(count, each, -1, *sides)


class DDPMpp(nn.Module):
    """The defaults are EDM's for CIFAR-10: 55,734,147 parameters with 10 classes.

    Each entry of `multipliers` is a level, half as wide in pixels as the one before, with that many
    times `width` channels. EDM's layout for 64 pixels is (1, 2, 2, 2).

    With a `head_width`, the U-Net never sees the class, and only a head that wide runs for each.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        width: int = 128,
        multipliers: Sequence[int] = (2, 2, 2),
        blocks: int = 4,
        attention_sides: Sequence[int] = (16,),
        dropout: float = 0.13,
        augmentation_inputs: int = 0,
        head_width: int | None = None,
        head_blocks: int = 0,
    ) -> None:
        super().__init__()
        check_head(head_width, head_blocks)
        _check_layout(image_shape, width, multipliers, blocks, dropout)
        if not all(isinstance(side, int) for side in attention_sides):
            raise ValueError(f"attention_sides must list sides in pixels, not {attention_sides}")
        colours, side = image_shape[0], image_shape[-1]
        levels = [(width * m, side >> n in attention_sides) for n, m in enumerate(multipliers)]

        def block(inputs: int, outputs: int, attends: bool = False, scale: float = 1) -> Block:
            return Block(inputs, outputs, 4 * width, dropout, attends, scale)

        self.embedding, self.embedding_width = Embedding(width, num_classes), 4 * width
        self.encoded_channels, self.dropout = levels[-1][0], dropout
        self.stem = convolution(colours, width)
        self.encoder, skips = nn.ModuleList(), [width]
        for level, (channels, attends) in enumerate(levels):
            if level:
                self.encoder.append(block(skips[-1], skips[-1], scale=0.5))
                skips.append(skips[-1])
            for _ in range(blocks):
                self.encoder.append(block(skips[-1], channels, attends))
                skips.append(channels)

        now = skips[-1]
        self.middle = nn.ModuleList([block(now, now, attends=True), block(now, now)])
        self.decoder = nn.ModuleList()
        for level, (channels, attends) in reversed(list(enumerate(levels))):
            for number in range(blocks + 1):
                self.decoder.append(
                    block(now + skips.pop(), channels, attends and number == blocks)
                )
                now = channels
            if level:
                self.decoder.append(block(now, now, scale=2))
        self.head = nn.Sequential(
            GroupNorm(now), nn.SiLU(), convolution(now, colours, gain=NEAR_ZERO_GAIN)
        )
        self.one_pass = head_width is not None
        if head_width is not None:
            self.class_head = ClassHead(
                now, head_width, head_blocks, 4 * width, colours, num_classes
            )
        if augmentation_inputs:
            self.accept_augmentation(augmentation_inputs)

    def accept_augmentation(self, inputs: int) -> None:
        """Add the layer that takes an image's augmentation. A method that augments calls this."""
        self.embedding.accept_augmentation(inputs)

    def forward(
        self,
        scaled: Tensor,
        c_noise: Tensor,
        conditions: Tensor,
        augmentation: Tensor | None = None,
        shift: Tensor | None = None,
    ) -> Tensor:
        """`shift` is added to each image's embedding."""
        return self.with_features(scaled, c_noise, conditions, augmentation, shift)[0]

    def feature_block(self) -> tuple[nn.Module, int]:
        """Return a new block for the features of `with_features`, and its output's channels."""
        channels = self.encoded_channels
        return Block(channels, channels, self.embedding_width, self.dropout, False, 0.5), channels

    def with_features(
        self,
        scaled: Tensor,
        c_noise: Tensor,
        conditions: Tensor,
        augmentation: Tensor | None = None,
        shift: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the output, the encoder's last features, and the embedding."""
        if self.one_pass:  # The trunk's condition is no class at all.
            conditions = functional.pad(conditions, (0, 0, 1, 0))
        embedding = self.embedding(c_noise, conditions, augmentation)
        if shift is not None:
            embedding = embedding + shift[:, None]
        if self.one_pass:
            embedding, of_classes = embedding[:, :1], embedding[:, 1:]
        count, each = embedding.shape[:2]
        # The class enters after the first block's first convolution. Up to there, all share a row.
        h = self.stem(scaled).contiguous(memory_format=torch.channels_last)
        skips = [for_each_condition(h, embedding)]
        for block in self.encoder:
            h = block(h, embedding)
            skips.append(h)
        encoded = h
        for block in self.middle:
            h = block(h, embedding)
        for block in self.decoder:
            h = block(h if block.scale == 2 else torch.cat([h, skips.pop()], dim=1), embedding)
        *activation, last = self.head
        for layer in activation:
            h = layer(h)
        output = last(h).unflatten(0, (count, each))
        if self.one_pass:  # A sum in less than the input's precision would merge the classes.
            output = output.to(scaled.dtype) + self.class_head(h, conditions[:, 1:], of_classes)
        return output.contiguous(), encoded, embedding


def _check_layout(
    image_shape: Sequence[int], width: int, multipliers: Sequence[int], blocks: int, dropout: float
) -> None:
    if width < 4 or width % 4:
        raise ValueError(f"width must be a positive multiple of 4, not {width}")
    if blocks < 1 or not multipliers or not all(isinstance(m, int) and m > 0 for m in multipliers):
        raise ValueError("blocks and each of multipliers must be whole numbers of at least 1")
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
    shrink = 2 ** (len(multipliers) - 1)
    if len(image_shape) != 3 or any(side % shrink for side in image_shape[1:]):
        raise ValueError(
            f"{len(multipliers)} levels need channels x height x width images whose sides are "
            f"multiples of {shrink}, not {tuple(image_shape)}. Change resolution or multipliers."
        )
