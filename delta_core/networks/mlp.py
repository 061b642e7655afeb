"""A residual MLP for small images: cheap enough for a pass a class on one CPU core."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.diffusion.denoiser import preconditioning
from delta_core.networks.dropout import shared_dropout
from delta_core.support.checks import check_head

EMBEDDING = 64
START_PIXEL_STD = 0.3


def embedded(layer: nn.Linear, conditions: Tensor) -> Tensor:
    """Apply `layer` to B x K x C conditions, or look up B x K class indices, whatever C is."""
    if conditions.is_floating_point():
        return layer(conditions)
    return functional.embedding(conditions, layer.weight.T)


class Block(nn.Module):
    """A residual block that takes its embedding as a scale and a shift."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.modulation = nn.Linear(EMBEDDING, 2 * width)
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, width)
        self.dropout = dropout

    def forward(self, h: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding).chunk(2, dim=-1)
        inner = torch.addcmul(shift, functional.layer_norm(h, h.shape[-1:]), 1 + scale)
        inner = shared_dropout(functional.silu(self.first(inner)), self.dropout, self.training)
        return h + self.second(inner)


class ClassHead(nn.Module):
    """Computes what a class adds to the output of a trunk that never saw it."""

    def __init__(self, inputs: int, width: int, blocks: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(inputs, width)
        self.modulation = nn.Linear(EMBEDDING, 2 * width)
        self.blocks = nn.ModuleList(Block(width, dropout=0.0) for _ in range(blocks))
        self.widen = nn.Linear(width, outputs, bias=False)
        nn.init.zeros_(self.widen.weight)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding).chunk(2, dim=-1)
        h = torch.addcmul(shift, self.narrow(features), 1 + scale)
        for block in self.blocks:
            h = block(h, embedding)
        return self.widen(functional.silu(h))


class MLP(nn.Module):
    """`blind_blocks` run once an image; `class_blocks` then run once for each condition.

    The head gives each pixel a mean and a spread, and the result is the exact denoiser for that
    Gaussian. So noise need not squeeze through the hidden layers, and backgrounds come out flat.

    With a `head_width`, no block sees the class, and only a head of that width runs for each.
    """

    frequencies: Tensor
    embedding_width = EMBEDDING
    takes_indices = True

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        width: int = 256,
        blind_blocks: int = 1,
        class_blocks: int = 2,
        dropout: float = 0.0,
        head_width: int | None = None,
        head_blocks: int = 0,
    ) -> None:
        super().__init__()
        check_head(head_width, head_blocks)
        if width < 1 or class_blocks < 1 or blind_blocks < 0:
            raise ValueError("width and class_blocks must be at least 1, blind_blocks at least 0")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        pixels = math.prod(image_shape)
        self.register_buffer("frequencies", torch.logspace(0, 1.3, 16), persistent=False)
        self.embed_noise = nn.Sequential(
            nn.Linear(32, EMBEDDING), nn.SiLU(), nn.Linear(EMBEDDING, EMBEDDING)
        )
        self.embed_class = nn.Linear(num_classes, EMBEDDING, bias=False)
        self.stem = nn.Linear(pixels, width)
        self.blind_blocks = nn.ModuleList(Block(width, dropout) for _ in range(blind_blocks))
        self.class_blocks = nn.ModuleList(Block(width, dropout) for _ in range(class_blocks))
        self.head = nn.Linear(width, 2 * pixels)
        self.noise_gate = nn.Linear(EMBEDDING, pixels)
        nn.init.normal_(self.embed_class.weight)
        for parameter in [*self.head.parameters(), *self.noise_gate.parameters()]:
            nn.init.zeros_(parameter)
        self.one_pass = head_width is not None
        if head_width is not None:
            self.class_head = ClassHead(width, head_width, head_blocks, 2 * pixels)

    def forward(
        self, scaled: Tensor, c_noise: Tensor, conditions: Tensor, shift: Tensor | None = None
    ) -> Tensor:
        """`shift` is added to each image's embedding."""
        return self.with_features(scaled, c_noise, conditions, shift)[0]

    def feature_block(self) -> tuple[nn.Module, int]:
        """Return a new block for the features of `with_features`, and its output's width."""
        return Block(self.stem.out_features, dropout=0.0), self.stem.out_features

    def with_features(
        self, scaled: Tensor, c_noise: Tensor, conditions: Tensor, shift: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the output, the last block's features, and the embedding."""
        x = scaled.flatten(1)[:, None]
        c_noise = c_noise[:, None, None]
        angles = c_noise * self.frequencies
        noise_embedding = self.embed_noise(torch.cat([angles.sin(), angles.cos()], dim=-1))
        blind = functional.silu(noise_embedding)
        conditioned = functional.silu(noise_embedding + embedded(self.embed_class, conditions))
        if shift is not None:
            conditioned = conditioned + shift[:, None]

        h = self.stem(x)
        for block in self.blind_blocks:
            h = block(h, blind)
        for block in self.class_blocks:
            h = block(h, blind if self.one_pass else conditioned)
        features = functional.layer_norm(h, h.shape[-1:])
        both = self.head(features).to(x.dtype)
        if self.one_pass:
            both = both + self.class_head(features, conditioned)
        mean, log_std = both.chunk(2, -1)

        # The share of the noised pixel to keep, std^2 / (std^2 + sigma^2), is a sigmoid.
        offset = self.noise_gate(blind) + 2 * (math.log(START_PIXEL_STD) - 4 * c_noise)
        keep = torch.add(offset, log_std, alpha=2).sigmoid()
        output = _as_network_output(mean, keep, x, sigma=(4 * c_noise).exp())
        return output.reshape(*conditions.shape[:2], *scaled.shape[1:]), h, conditioned


def _as_network_output(mean: Tensor, keep: Tensor, scaled: Tensor, sigma: Tensor) -> Tensor:
    """Return the F that EDM's preconditioning turns into D = mean + keep (x - mean)."""
    c_skip, c_out, c_in = preconditioning(sigma)
    noised = scaled / c_in
    return (torch.lerp(mean, noised, keep) - c_skip * noised) / c_out
