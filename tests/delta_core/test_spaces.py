"""The projection of features, and samples that are not pixels."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core import MLP, Inference, Naive, WeakLabels
from delta_core.data.spaces import Projection


def features(seed, count=40, width=6):
    rng = torch.Generator().manual_seed(seed)
    mixing = torch.randn(width, width, generator=rng)
    return 3 + torch.randn(count, width, generator=rng) @ mixing


@given(st.integers(0, 999), st.integers(2, 6), st.floats(0.1, 2))
def test_latents_are_the_principal_components_at_the_wanted_size(seed, dims, rms):
    rows = features(seed)
    projection = Projection.fit(rows, dims, rms)
    latents = projection.encode(rows)
    assert latents.shape == (40, 1, 1, dims)
    assert latents.square().mean().sqrt() == pytest.approx(rms, rel=1e-3)
    largest = torch.linalg.svdvals(rows - rows.mean(dim=0))[:dims]
    torch.testing.assert_close(
        projection.components(latents).norm(dim=0), largest, atol=1e-3, rtol=0
    )


@given(st.integers(0, 999))
def test_the_order_of_the_images_does_not_matter(seed):
    rows = features(seed)
    ours, theirs = (Projection.fit(x, 3, 0.5) for x in (rows, rows.flip(0)))
    torch.testing.assert_close(ours.basis, theirs.basis, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (features(0, count=4), "at most 3 dimensions"),
        (features(0, width=3), "at most 3 dimensions"),
        (torch.ones(9, 6), "the same features"),
    ],
)
def test_features_that_span_too_little_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        Projection.fit(rows, 4, 0.5)


def test_only_pixels_are_clamped():
    method = Naive(MLP((1, 1, 4), 2, width=8), WeakLabels.clean(torch.arange(2), 2))
    method.teacher.network.head.bias.data[:4] = 3.0  # the mean of every component
    asked = torch.arange(2), torch.zeros(2, 1, 1, 4)
    assert method.sample(*asked).max() == 1
    assert method.sample(*asked, Inference(clamp=False)).min() > 2.5
