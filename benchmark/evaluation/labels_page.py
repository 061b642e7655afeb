"""labels.html: the suspects as thumbnails, by their given class, and the flip matrix.

It is one file with no script, so it can be mailed.
"""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_PIXELS = 160
MOST_THUMBNAILS = 1500  # about 12 MB
MOST_MATRIX_CLASSES = 30


@dataclass(frozen=True)
class Suspect:
    file: str
    given: str
    inferred: str
    confidence: float


def shown(suspects: Sequence[Suspect]) -> list[int]:
    """The places of those that get a thumbnail. The classes share the room evenly."""
    seen: Counter[str] = Counter()
    ranks = []
    for suspect in suspects:
        ranks.append(seen[suspect.given])
        seen[suspect.given] += 1
    return sorted(sorted(range(len(suspects)), key=ranks.__getitem__)[:MOST_THUMBNAILS])


def labels_page(
    title: str,
    review: Mapping[str, Any],
    suspects: Sequence[Suspect],
    thumbnails: NDArray[np.uint8],
    class_names: Sequence[str],
    matrix: NDArray[np.floating[Any]] | None,
) -> str:
    """`thumbnails` are those of `shown(suspects)`. `matrix` is true class x label."""
    groups = defaultdict(list)
    for place, pixels in zip(shown(suspects), thumbnails, strict=True):
        groups[suspects[place].given].append((suspects[place], _jpeg(pixels)))
    classes: list[int] = []
    if matrix is not None:
        classes = sorted(matrix.diagonal().argsort(kind="stable")[:MOST_MATRIX_CLASSES].tolist())
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    totals = Counter(suspect.given for suspect in suspects)
    return templates.get_template("labels.html").render(
        title=title,
        review=review,
        summary=summary_lines({key: x for key, x in review.items() if key != "confused"}),
        groups=[(given, total, groups[given]) for given, total in totals.most_common()],
        names=class_names,
        classes=classes,
        matrix=matrix,
        side=THUMBNAIL_PIXELS,
    )


def _jpeg(pixels: NDArray[np.uint8]) -> str:
    image = Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])
    if image.width > THUMBNAIL_PIXELS:
        image = image.resize((THUMBNAIL_PIXELS,) * 2, Image.Resampling.LANCZOS)
    image.save(buffer := io.BytesIO(), format="JPEG", quality=80 if image.width > 64 else 95)
    return base64.b64encode(buffer.getvalue()).decode()


def summary_lines(review: Mapping[str, Any]) -> list[str]:
    lines = [f"Warning: {review['warning']}"] if "warning" in review else []
    lines.append(f"{review['flagged']:,} of {review['images']:,} images are flagged.")
    if "wrong_percent" in review:
        lines[-1] += f" An estimated {review['wrong_percent']:.1f}% of the single labels are wrong."
    if filled := review.get("filled"):
        lines.append(f"{filled:,} with a candidate set or no label have been given a class.")
    if pairs := review.get("confused"):
        lines.append("The most confused pairs:")
        lines += [f"{n:7,} labelled {given}, inferred {inferred}" for given, inferred, n in pairs]
    return lines
