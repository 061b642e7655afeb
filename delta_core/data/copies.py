"""Finding the images that are one picture: saved again, resized, mirrored or lightly cropped.

It looks only at thumbnails, so it needs no network. Each is paired with those that look most like
it. A pair is then aligned, and counts as a copy if even its fine detail is the same.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, sparse
from scipy.sparse.csgraph import connected_components

from delta_core.data.datasets import in_parts
from delta_core.data.neighbours import Floats, Indices, nearest, unit

THUMBNAIL_SIDE = 32
CANDIDATES, LEAST_COSINE = 3, 0.7
FREQUENCIES = 6  # Candidates are found by this many of the lowest, in each direction.
BLURS = (2.0, 2.0, 1.2, 1.2, 0.7, 0.7)  # The alignment takes a step at each, in pixels.
MOST_SHIFT = 0.25  # An edge may move by this share of the side.
LEAST_DETAIL = 0.96  # The aligned details of a copy correlate this well.
LEAST_SIDE = 12  # Smaller images have too little detail to tell a copy from a look-alike.
LEAST_CONTRAST = 2.0  # A thumbnail whose levels vary less is empty, and a copy of nothing.
# A group that exceeds both of these is not taken for copies, but for a class of uniform images.
FEW_COPIES, LARGEST_SHARE = 4, 1 / 12
PAIRS_AT_ONCE = 512

Thumbnails = NDArray[np.uint8]


def find_copies(thumbnails: Thumbnails, digests: NDArray[np.uint8], sizes: Indices) -> Indices:
    """Give each image the first row that shows the same picture. `digests` hash their pixels."""
    identical = first_alike(digests)
    rows = np.unique(identical)
    outlines = np.concatenate([_outlines(thumbnails[some]) for some in in_parts(rows, 4096)])
    others, cosines = nearest(outlines, CANDIDATES)
    pairs = rows[as_pairs(others, cosines >= LEAST_COSINE)]
    return with_copies(identical, pairs[are_copies(thumbnails, sizes, pairs)])


def with_copies(known: Indices, pairs: Indices) -> Indices:
    """Join the `known` groups by these pairs, except where that would swallow a whole class."""
    found, rows = joined(known, pairs), np.unique(first_alike(known))
    sizes = np.bincount(found[rows], minlength=len(found))[found]
    return np.where(sizes > max(FEW_COPIES, LARGEST_SHARE * len(rows)), first_alike(known), found)


def first_alike(values: NDArray[np.generic]) -> Indices:
    """Give each row the first row that has the same value."""
    flat = np.ascontiguousarray(values).reshape(len(values), -1)
    keys = flat.view(f"V{flat.itemsize * flat.shape[1]}")[:, 0]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def as_pairs(others: Indices, chosen: NDArray[np.bool_]) -> Indices:
    """List once each pair of a row and one of its chosen neighbours."""
    pairs = np.column_stack([chosen.nonzero()[0], others[chosen]])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def joined(groups: Indices, pairs: Indices) -> Indices:
    """Join the groups that the pairs connect. A group is known by its first row."""
    ends = np.vstack([pairs, np.column_stack([np.arange(len(groups)), first_alike(groups)])])
    graph = sparse.coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(len(groups),) * 2)
    return first_alike(connected_components(graph, directed=False)[1])


def are_copies(thumbnails: Thumbnails, sizes: Indices, pairs: Indices) -> NDArray[np.bool_]:
    parts = (thumbnails[some].astype(np.float32) for some in in_parts(pairs, PAIRS_AT_ONCE))
    scores = [_likeness(part[:, 0], part[:, 1]) for part in parts]
    has_detail = (sizes[pairs] >= LEAST_SIDE).all(axis=(1, 2))
    return has_detail & (np.concatenate([np.zeros(0), *scores]) >= LEAST_DETAIL)


def _outlines(thumbnails: Thumbnails) -> Floats:
    """Describe the coarse shapes by numbers that a mirror leaves as they are."""
    low = fft.dctn(thumbnails.astype(np.float32), axes=(1, 2))[:, :FREQUENCIES, :FREQUENCIES]
    # Without this the lowest frequencies would decide alone, and they are alike in many pictures.
    low *= np.sqrt(np.hypot(*np.indices(low.shape[1:], np.float32)))
    low[:, :, 1::2] = np.abs(low[:, :, 1::2])
    return unit(low.reshape(len(low), -1))


def _likeness(first: Floats, second: Floats) -> Floats:
    """Align each pair, and return the correlation of what is left when the shapes are removed."""
    has_contrast = np.minimum(first.std(axis=(1, 2)), second.std(axis=(1, 2))) >= LEAST_CONTRAST
    first, second = _standardised(first), _standardised(second)
    is_mirrored = (first * (second[..., ::-1] - second)).sum(axis=(1, 2)) > 0
    second = np.where(is_mirrored[:, None, None], second[..., ::-1], second)
    warps = np.zeros((len(first), 2, 2), np.float32)
    for blur in BLURS:
        warps = _aligned_better(_blurred(first, blur), _blurred(second, blur), warps)
    ours, theirs = (_standardised(_detail(x)) for x in _shared_parts(first, second, warps))
    likeness: Floats = (ours * theirs).mean(axis=(1, 2)) * has_contrast
    return likeness


def _aligned_better(first: Floats, second: Floats, warps: Floats) -> Floats:
    """Take a Gauss-Newton step. For each axis, a warp says how far each of its two edges moves."""
    ours, theirs = map(_standardised, _shared_parts(first, second, warps))
    down, right = np.gradient((ours + theirs) * (THUMBNAIL_SIDE / 2), axis=(1, 2))
    far = np.linspace(0, 1, THUMBNAIL_SIDE, dtype=np.float32)
    slopes = down * (1 - far[:, None]), down * far[:, None], right * (1 - far), right * far
    jacobian = np.stack(slopes, axis=1).reshape(len(first), 4, -1)
    curvature = jacobian @ jacobian.transpose(0, 2, 1) + np.eye(4, dtype=np.float32)
    step = np.linalg.solve(curvature, jacobian @ (theirs - ours).reshape(len(first), -1, 1))
    return (warps + step.reshape(-1, 2, 2)).clip(-MOST_SHIFT, MOST_SHIFT)


def _shared_parts(first: Floats, second: Floats, warps: Floats) -> tuple[Floats, Floats]:
    """At each edge, crop whichever picture shows more there."""
    inwards = warps * np.array([1, -1], np.float32)
    return _cropped(first, inwards.clip(min=0)), _cropped(second, (-inwards).clip(min=0))


def _cropped(images: Floats, margins: Floats) -> Floats:
    pixels = np.arange(THUMBNAIL_SIDE, dtype=np.float32)
    kept = 1 - margins.sum(axis=2, keepdims=True)
    places = THUMBNAIL_SIDE * margins[..., :1] + kept * (pixels + 0.5) - 0.5
    weights = (1 - np.abs(places.clip(0, pixels[-1])[..., None] - pixels)).clip(min=0)
    return weights[:, 0] @ images @ weights[:, 1].transpose(0, 2, 1)


def _blurred(images: Floats, pixels: float) -> Floats:
    weights = ndimage.gaussian_filter1d(np.eye(THUMBNAIL_SIDE, dtype=np.float32), pixels, axis=0)
    blurred: Floats = weights @ images @ weights.T
    return blurred


def _detail(images: Floats) -> Floats:
    """The finest detail is left out too, since resizing and JPEG change it."""
    return _blurred(images, 0.8) - _blurred(images, 1.6)


def _standardised(images: Floats) -> Floats:
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    scaled: Floats = centred / centred.std(axis=(1, 2), keepdims=True).clip(min=1e-4)
    return scaled
