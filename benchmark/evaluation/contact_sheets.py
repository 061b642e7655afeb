"""Contact sheets, and single images as PNG."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin
from torch import Tensor

from benchmark.datasets.image_set import Split
from benchmark.support.lettering import font_file

ROWS = 8
MAX_COLUMNS = 20
TILE_PIXELS = 56
CAPTIONED_PIXELS, FONT_PIXELS, LINE_PIXELS, GAP_PIXELS = 128, 12, 15, 8
MAKER = "delta-bench"

_SIGNED = PngImagePlugin.PngInfo()
_SIGNED.add_text("Software", MAKER)


def sheet_rows(classes: Tensor) -> Tensor:
    """Return rows x classes of indices. They are each class's first images, with none picked."""
    columns = [(classes == c).nonzero()[:ROWS, 0] for c in classes.unique()[:MAX_COLUMNS]]
    height = min(len(column) for column in columns)
    return torch.stack([column[:height] for column in columns], dim=1)


def sheet_png(tiles: Tensor) -> bytes:
    """Draw rows x columns of uint8 images, enlarged by whole pixels and framed."""
    scale = max(1, TILE_PIXELS // tiles.shape[-1])
    tiles = tiles.repeat_interleave(scale, dim=-1).repeat_interleave(scale, dim=-2)
    tiles = torch.nn.functional.pad(tiles, (2, 2, 2, 2), value=255)
    rows, columns, channels, height, width = tiles.shape
    pixels = tiles.permute(0, 3, 1, 4, 2).reshape(rows * height, columns * width, channels)
    return _png(Image.fromarray(pixels.squeeze(-1).numpy()))


def image_png(tile: Tensor) -> bytes:
    return _png(_image(tile))


def captioned_png(
    tiles: Tensor, captions: Sequence[Sequence[str]], columns: int, title: str
) -> bytes:
    """Draw N uint8 images, each above its lines of text."""
    font, across = ImageFont.truetype(font_file(), FONT_PIXELS), CAPTIONED_PIXELS + GAP_PIXELS
    down, top = across + LINE_PIXELS * max(map(len, captions)), 2 * GAP_PIXELS + LINE_PIXELS
    width = max(min(columns, len(tiles)) * across, int(font.getlength(title)) + GAP_PIXELS)
    sheet = Image.new("RGB", (width + GAP_PIXELS, top + -(-len(tiles) // columns) * down), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((GAP_PIXELS, GAP_PIXELS), title, "black", font)
    for index, (tile, lines) in enumerate(zip(tiles, captions, strict=True)):
        x, y = GAP_PIXELS + index % columns * across, top + index // columns * down
        sheet.paste(_image(tile).resize((CAPTIONED_PIXELS,) * 2, Image.Resampling.NEAREST), (x, y))
        for number, line in enumerate(lines):
            below = y + CAPTIONED_PIXELS + 2 + number * LINE_PIXELS
            pen.text((x, below), _fitted(" ".join(line.split()), font), "black", font)
    return _png(sheet)


def _fitted(text: str, font: ImageFont.FreeTypeFont) -> str:
    """Cut in the middle, since names often differ only at their end."""
    shown, half = text, 20
    while font.getlength(shown) > CAPTIONED_PIXELS and half:
        shown, half = f"{text[:half]}\u2026{text[-half:]}", half - 1
    return shown


def _image(tile: Tensor) -> Image.Image:
    return Image.fromarray(tile.permute(1, 2, 0).squeeze(-1).numpy())


def _png(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), format="PNG", pnginfo=_SIGNED)
    return buffer.getvalue()


def is_ours(path: Path) -> bool:
    """Say whether we drew it. An editor that saves it again replaces or drops our signature."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == MAKER
    return False


def real_rows(split: Split) -> Tensor:
    """Return rows x classes of indices. Without true labels, the narrowest given ones serve."""
    if split.truth_is_known or split.given is None:
        return sheet_rows(torch.from_numpy(split.labels))
    shares = torch.from_numpy(split.given[:, :MAX_COLUMNS] / split.given.sum(1, keepdims=True))
    return shares.argsort(dim=0, descending=True, stable=True)[:ROWS]
