"""Turning an image into a small 8-bit square, for the library and the commands alike."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageStat, PngImagePlugin, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
MOST_PIXELS = 80_000_000
MOST_SQUEEZE = 1.5
FULL_DEPTH = 16
BIT_DEPTHS = range(8, FULL_DEPTH + 1)
DARK = 16  # This is the brightest that 12 bits become when they are read as 16.
CANNOT_OPEN = "cannot be opened"
NEARLY_BLACK = "all images are nearly black. Are they 12 bits, stored as 16?"
WIDE_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # These are Pillow's names for a file's layout.
EXIF_ORIENTATION = 0x0112
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # A printer's profile is megabytes.


class ImageError(ValueError):
    """Its message completes a sentence that starts with the image's name."""


class Decoder:
    """Reads images as a viewer shows them: upright, and on white where they are transparent.

    `bit_depth` is how many bits the 16-bit images use. One dark image says nothing about that, so
    call `check_depth` once all have been read.
    """

    def __init__(self, bit_depth: int | None = None) -> None:
        if bit_depth not in (None, *BIT_DEPTHS):
            raise ValueError(f"bit_depth must be from 8 to 16, not {bit_depth!r}")
        self.bit_depth = bit_depth and int(bit_depth)
        self._peaks: list[int] = []

    def rgb(self, image: Path | Image.Image) -> Image.Image:
        try:
            if isinstance(image, Path):
                # Given a name, Pillow maps a TIFF into memory, and scrambles one that it turns.
                with image.open("rb") as file:
                    return self._read(file)
            if _would_load_wrongly(image):
                return self._read(image.fp)  # type: ignore[attr-defined]
            return _on_white(self._in_8_bits(_upright(image)))
        except ImageError:
            raise
        except Image.DecompressionBombError as error:
            raise ImageError(f"has more than the limit of {MOST_PIXELS:,} pixels") from error
        except Exception as error:  # Pillow's decoders raise many kinds.
            if isinstance(error, OSError) and error.filename:
                raise ImageError(f"{CANNOT_OPEN}: {error.strerror}") from error
            raise ImageError(f"is not a whole image in {', '.join(FORMATS)}") from error

    @property
    def depth_used(self) -> int | None:
        """Later images must be read with this depth. It is None if nothing has settled one."""
        return self.bit_depth or (FULL_DEPTH if any(self._peaks) else None)

    def check_depth(self, setting: str = "bit_depth") -> None:
        """Ask for the `setting` if the 16-bit images leave their top bit unused."""
        peak = max(self._peaks, default=0)
        if self.bit_depth is None and 0 < peak.bit_length() < FULL_DEPTH:
            usual = min(15, max(8, (peak.bit_length() + 1) // 2 * 2))
            raise ValueError(
                f"apart from hot pixels, the 16-bit images go up to only {peak}, so they would be "
                f"dark.\nSay how many bits they use, up to 16: {setting}={usual}"
            )

    def top_8_bits(self, pixels: NDArray[np.integer[Any]]) -> NDArray[np.uint8]:
        """A hot pixel above the depth becomes white."""
        depth = self.bit_depth or FULL_DEPTH
        self._peaks.append(peak := _peak(pixels))
        if peak >> depth:
            raise ImageError(f"has pixels of {peak}, which is more than {depth} bits hold")
        return np.minimum(pixels >> (depth - 8), 255).astype(np.uint8)

    def _read(self, file: IO[bytes]) -> Image.Image:
        with _opened(file) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if not _has_wide_colour(image):
                return _on_white(self._in_8_bits(_upright(image)))
            high = _upright(image)
            pixels = np.asarray(high)[..., :3].astype(np.uint16) << 8
            if self.bit_depth in (None, FULL_DEPTH):
                self._peaks.append(_peak(pixels))
                return _on_white(high)
        return Image.fromarray(self.top_8_bits(pixels | _low_bytes(file)))

    def _in_8_bits(self, image: Image.Image) -> Image.Image:
        """Pillow's own conversion clips 16 bits to 8, which turns nearly all of an image white."""
        if not image.mode.startswith(("I", "F")):
            return image
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
            raise ImageError("has pixels whose range is not known. Save it with 8 or 16 bits")
        return Image.fromarray(self.top_8_bits(pixels))


def _opened(file: IO[bytes]) -> ImageFile.ImageFile:
    """HEIC's decoder is large and under the GPL, so only a file of that family loads it."""
    try:
        return Image.open(file, formats=FORMATS[:-1])
    except UnidentifiedImageError:
        file.seek(4)
        if file.read(4) != b"ftyp":
            raise
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return Image.open(file, formats=FORMATS[-1:])


def _peak(pixels: NDArray[np.integer[Any]]) -> int:
    """Return the brightest value that fills 2x2 pixels or a tenth of all, as no hot ones do."""
    pairs = np.minimum(pixels[1:], pixels[:-1])
    in_blocks = np.minimum(pairs[:, 1:], pairs[:, :-1]).max(initial=0)
    return int(max(in_blocks, np.quantile(pixels, 0.9, method="higher")) or pixels.max())


def _would_load_wrongly(image: Image.Image) -> bool:
    """Pillow opens an image lazily, so one that the caller opened can still be read our way."""
    is_unloaded = bool(getattr(image, "tile", None)) and image.tell() == 0
    return is_unloaded and (image.format == "TIFF" or _has_wide_colour(image))


def _has_wide_colour(image: Any) -> bool:
    return any(WIDE_COLOUR.search(str(tile.args)) for tile in image.tile)


def _low_bytes(file: IO[bytes]) -> NDArray[np.uint8]:
    """Pillow keeps the high bytes of 16-bit colour. In the other byte order, it gives the low."""

    def swapped(args: Any) -> Any:
        if isinstance(args, tuple):
            return swapped(args[0]), *args[1:]
        return args[:-1] + ("L" if args.endswith("B") else "B")

    with _opened(file) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        return np.asarray(_upright(image))[..., :3]


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's exif_transpose writes the tags again, and fails if any other one is mistyped."""
    image.load()  # This turns a TIFF, and removes its tag.
    turn = TURNS.get(image.getexif().get(EXIF_ORIENTATION, 1))
    return image if turn is None else image.transpose(turn)


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def central_square(image: Image.Image, side: int, how: Image.Resampling) -> Image.Image:
    short = min(image.size)
    left, top = (image.width - short) // 2, (image.height - short) // 2
    return image.crop((left, top, left + short, top + short)).resize((side, side), how)


def square_pixels(image: Image.Image, side: int, whole: bool = False) -> NDArray[np.uint8]:
    """Return 3 x side x side pixels. They are averaged down, as the built-in datasets' are.

    They show the central square, or the `whole` picture fitted into one.
    """
    how = Image.Resampling.BOX if min(image.size) >= side else Image.Resampling.BICUBIC
    square = _whole_square(image, side, how) if whole else central_square(image, side, how)
    return np.asarray(square).transpose(2, 0, 1)


def _whole_square(image: Image.Image, side: int, how: Image.Resampling) -> Image.Image:
    """A picture that is squeezed too far shows other shapes, so a long one gets margins."""
    shares = (min(1, MOST_SQUEEZE * length / max(image.size)) for length in image.size)
    width, height = (max(1, round(side * share)) for share in shares)
    image = image.resize((width, height), how)
    if width == height:
        return image
    square = Image.new("RGB", (side, side), tuple(ImageStat.Stat(image).median))
    square.paste(image, ((side - width) // 2, (side - height) // 2))
    return square


def with_channels(images: NDArray[np.uint8], channels: int | None) -> NDArray[np.uint8]:
    """Convert between grey and colour. With no `channels`, keep one if all images are grey."""
    if channels is None:
        is_grey = all(np.array_equal(images[:, 0], plane) for plane in images.swapaxes(0, 1)[1:])
        return images[:, :1].copy() if is_grey else images
    if images.shape[1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=1)
    return np.einsum("nchw,c->nhw", images, LUMA).round().astype(np.uint8)[:, None]
