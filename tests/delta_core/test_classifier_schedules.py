import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from delta_core.diffusion.classifier import classify, stand_in
from delta_core.diffusion.schedules import classifier_sigmas, uniform_sigmas

LOG_NORMAL = stats.lognorm(s=1.2, scale=math.exp(-1.2))


def test_chens_grid():
    sigmas, weights = uniform_sigmas(124)
    assert sigmas[[0, -1]].tolist() == pytest.approx([0.0241, 2.976], abs=1e-4)
    assert sigmas.diff().tolist() == pytest.approx([0.024] * 123, abs=1e-5)
    wanted = [LOG_NORMAL.pdf(x) * (x**2 + 0.25) / (0.5 * x) ** 2 for x in sigmas.tolist()]
    assert weights.tolist() == pytest.approx([x / sum(wanted) for x in wanted], rel=1e-4)


@given(st.integers(1, 40), st.floats(0.02, 2.9))
def test_levels_lie_above_the_inputs_noise(levels, above):
    assert uniform_sigmas(levels, above)[0].min() > above
    low, high = LOG_NORMAL.cdf([above, 6.414143])
    shares = (LOG_NORMAL.cdf(classifier_sigmas(levels, above=above).numpy()) - low) / (high - low)
    assert shares == pytest.approx([(i + 0.5) / levels for i in range(levels)], abs=1e-3)


def test_a_noised_input_is_brought_to_each_level_and_no_further():
    def denoise(noised, sigma, conditions):
        spreads.append(float(noised.std()))
        return conditions[:, :, :1] * sigma[:, None, None].expand(-1, 2, 4000)

    spreads, images = [], 0.6 * torch.randn(3, 4000)
    sigmas, weights = torch.tensor([0.7, 2.0]), torch.tensor([0.75, 0.25])
    logits = classify(denoise, images, 2, sigmas, 1, weights=weights, input_sigma=0.6)
    assert spreads == pytest.approx([0.7, 2.0], rel=0.02)
    assert float((logits[:, 1] - logits[:, 0]).mean()) == pytest.approx(1.3675, abs=0.04)
    with pytest.raises(ValueError, match="not above the input's"):
        classify(denoise, images, 2, sigmas, 1, input_sigma=1)


def test_the_stand_in_for_the_clean_image_tells_nothing_about_the_denoisers_input():
    received = 0.6 * torch.randn(200_000)  # of a black image
    noised = received + 0.8 * torch.randn(200_000)
    errors = torch.stack([stand_in(received, noised, 1.0, 0.6), received, noised])
    assert torch.cov(errors)[2, :2].tolist() == pytest.approx([0, 0.36], abs=0.01)
