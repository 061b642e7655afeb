"""Contact sheets: a column for each class."""

import io

import torch
from PIL import Image
from torch import Tensor

ROWS = 8
MAX_COLUMNS = 20
TILE_PIXELS = 56


def sheet_rows(classes: Tensor) -> Tensor:
    """Indices, rows x classes: the first images of each class, with none picked or passed over."""
    columns = [(classes == c).nonzero()[:ROWS, 0] for c in classes.unique()[:MAX_COLUMNS]]
    height = min(len(column) for column in columns)
    return torch.stack([column[:height] for column in columns], dim=1)


def sheet_png(tiles: Tensor) -> bytes:
    """rows x columns x channels x height x width, uint8, enlarged by whole pixels and framed."""
    scale = max(1, TILE_PIXELS // tiles.shape[-1])
    tiles = tiles.repeat_interleave(scale, dim=-1).repeat_interleave(scale, dim=-2)
    tiles = torch.nn.functional.pad(tiles, (2, 2, 2, 2), value=255)
    rows, columns, channels, height, width = tiles.shape
    pixels = tiles.permute(0, 3, 1, 4, 2).reshape(rows * height, columns * width, channels)
    buffer = io.BytesIO()
    Image.fromarray(pixels.squeeze(-1).numpy()).save(buffer, format="PNG")
    return buffer.getvalue()
