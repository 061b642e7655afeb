"""A diffusion transformer (Peebles and Xie 2023), for an autoencoder's latents or for pixels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.networks.mlp import EMBEDDING, ClassHead, embedded
from delta_core.support.checks import check_head

HEAD_WIDTH = 32  # Each attention head has this many channels.
OUTER_BLOCKS = 2  # This many blocks at each end see every token, unless the network is shallow.


class Block(nn.Module):
    """The embedding scales, shifts and gates both branches. A new block is the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.modulation = _zeroed(nn.Linear(width, 6 * width))
        self.qkv, self.mixed = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor, embedding: Tensor) -> Tensor:
        """Take rows x tokens x width, and an embedding for each row."""
        attention, mlp = (x.chunk(3, -1) for x in self.modulation(embedding)[:, None].chunk(2, -1))
        tokens = tokens + attention[2] * self._attend(_modulated(tokens, *attention[:2]))
        return tokens + mlp[2] * self.mlp(_modulated(tokens, *mlp[:2]))

    def _attend(self, tokens: Tensor) -> Tensor:
        q, k, v = self.qkv(tokens).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # Queries and keys of one length keep the logits bounded at a high learning rate.
        q, k = (math.sqrt(HEAD_WIDTH) * functional.normalize(x, dim=-1).to(v) for x in (q, k))
        attended = functional.scaled_dot_product_attention(q, k, v)
        return self.mixed(attended.transpose(1, 2).flatten(2))


class DiT(nn.Module):
    """The defaults have the size of DiT-S/2. A token is a square of `patch` x `patch` pixels.

    With a `head_width`, no block sees the class, and only a head of that width runs for each.
    """

    takes_indices = True
    frequencies: Tensor
    positions: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        width: int = 384,
        depth: int = 12,
        patch: int = 2,
        head_width: int | None = None,
    ) -> None:
        super().__init__()
        check_head(head_width, 0)
        _check_layout(image_shape, width, depth, patch)
        self.patch, self.embedding_width, self.one_pass = patch, width, head_width is not None
        self.grid = image_shape[1] // patch, image_shape[2] // patch
        self.outer = min(OUTER_BLOCKS, (depth - 1) // 2)
        values = image_shape[0] * patch**2
        self.register_buffer("frequencies", torch.logspace(0, 1.7, 32), persistent=False)
        self.register_buffer("positions", _positions(self.grid, width), persistent=False)
        self.embed_noise = nn.Sequential(nn.Linear(64, width), nn.SiLU(), nn.Linear(width, width))
        self.embed_class = nn.Linear(num_classes, EMBEDDING if head_width else width, bias=False)
        self.embed_augmentation: nn.Linear | None = None
        self.stem = nn.Linear(values, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.last_modulation = _zeroed(nn.Linear(width, 2 * width))
        self.last = _zeroed(nn.Linear(width, values))
        nn.init.normal_(self.embed_class.weight, std=1.0 if head_width else 0.3)
        nn.init.xavier_uniform_(self.stem.weight, gain=math.sqrt(width / values / 2))
        if head_width is not None:
            self.for_head = nn.Linear(width, EMBEDDING)
            self.class_head = ClassHead(width, head_width, 0, values)

    def accept_augmentation(self, inputs: int) -> None:
        """Add the layer that takes an image's augmentation. A method that augments calls this."""
        if self.embed_augmentation is None:
            layer = nn.Linear(inputs, self.embedding_width, bias=False)
            self.embed_augmentation = layer.to(self.stem.weight)

    def forward(
        self, scaled: Tensor, c_noise: Tensor, conditions: Tensor, **extras: Tensor
    ) -> Tensor:
        return self.with_features(scaled, c_noise, conditions, **extras)[0]

    def feature_block(self) -> tuple[nn.Module, int]:
        """Return a new block for the features of `with_features`, and its output's width."""
        return _OnFeatures(self.embedding_width), self.embedding_width

    def with_features(
        self,
        scaled: Tensor,
        c_noise: Tensor,
        conditions: Tensor,
        augmentation: Tensor | None = None,
        shift: Tensor | None = None,
        kept: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the output, the tokens after the first blocks, and the embedding.

        `shift` is added to each image's embedding. `kept` lists for each image the tokens that go
        through the middle blocks, which the others then skip (Krause et al. 2025).
        """
        angles = c_noise[:, None] * self.frequencies
        of_image = self.embed_noise(torch.cat([angles.sin(), angles.cos()], dim=1))
        if augmentation is not None and self.embed_augmentation is not None:
            of_image = of_image + self.embed_augmentation(augmentation)
        of_image = (of_image if shift is None else of_image + shift)[:, None]
        of_class = embedded(self.embed_class, conditions)
        embedding = functional.silu(of_image if self.one_pass else of_image + of_class)
        (count, each), rows = embedding.shape[:2], embedding.flatten(0, 1)

        patches = functional.pixel_unshuffle(scaled, self.patch).flatten(2).transpose(1, 2)
        tokens = (self.stem(patches) + self.positions).repeat_interleave(each, dim=0)
        end = len(self.blocks) - self.outer
        early = tokens = self._through(tokens, rows, 0, self.outer)
        if kept is None:
            tokens = self._through(tokens, rows, self.outer, end)
        else:
            places = kept.repeat_interleave(each, dim=0)[..., None].expand(-1, -1, tokens.shape[2])
            middle = self._through(tokens.gather(1, places), rows, self.outer, end)
            tokens = tokens.scatter(1, places, middle)
        tokens = self._through(tokens, rows, end, len(self.blocks))

        tokens = _modulated(tokens, *self.last_modulation(rows)[:, None].chunk(2, dim=-1))
        output = self.last(tokens).to(scaled.dtype).unflatten(0, (count, each))
        if self.one_pass:  # A sum in less than the input's precision would merge the classes.
            for_head = functional.silu(self.for_head(embedding) + of_class)[:, :, None]
            output = output + self.class_head(tokens[:, None], for_head)
        planes = output.transpose(2, 3).unflatten(3, self.grid)
        return functional.pixel_shuffle(planes, self.patch), early, embedding

    def _through(self, tokens: Tensor, embedding: Tensor, start: int, stop: int) -> Tensor:
        for index in range(start, stop):
            tokens = self.blocks[index](tokens, embedding)
        return tokens


class _OnFeatures(Block):
    """Its output has the channels before the tokens, as a U-Net's features have."""

    def forward(self, tokens: Tensor, embedding: Tensor) -> Tensor:
        return super().forward(tokens, embedding.flatten(0, 1)).transpose(1, 2)


def _modulated(tokens: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift, functional.layer_norm(tokens, tokens.shape[-1:]), 1 + scale)


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _positions(grid: tuple[int, int], width: int) -> Tensor:
    """Give each token sines and cosines of its row and its column, from a period of four tokens."""
    frequencies = math.pi / 2 * torch.logspace(0, -2, width // 4)
    places = torch.cartesian_prod(*(torch.arange(float(side)) for side in grid))
    angles = (places[:, :, None] * frequencies).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def _check_layout(image_shape: Sequence[int], width: int, depth: int, patch: int) -> None:
    if width < HEAD_WIDTH or width % HEAD_WIDTH:
        raise ValueError(f"width must be a positive multiple of {HEAD_WIDTH}, not {width}")
    if depth < 3 or patch < 1:
        raise ValueError("depth must be at least 3, and patch at least 1")
    if len(image_shape) != 3 or any(side % patch for side in image_shape[1:]):
        raise ValueError(
            f"patches of {patch} do not fit its inputs of {' x '.join(map(str, image_shape))}. "
            "Change resolution or patch."
        )
    if (values := image_shape[0] * patch**2) > width:
        raise ValueError(
            f"a token has {values} values, whose noise a width of {width} cannot carry. "
            "Raise width, or lower patch."
        )
