"""Algorithm 1 and Appendix F.1."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core.formulations import (
    convert,
    ddpm_schedule,
    predict,
    smld_schedule,
    ve_schedule,
    vp_schedule,
)

KINDS = st.sampled_from(["score", "x0", "noise", "v"])
SCHEDULES = st.sampled_from([vp_schedule, ve_schedule, smld_schedule])
TIMES = st.floats(0.01, 1).map(lambda t: torch.tensor([t], dtype=torch.double))


@given(KINDS, KINDS, SCHEDULES, TIMES)
def test_any_prediction_converts_to_any_other(source, target, schedule, t):
    (alpha, sigma), (x0, noise) = schedule(t), torch.randn(2, 1, 5, dtype=torch.double)
    truth = {"x0": x0, "noise": noise, "score": -noise / sigma, "v": alpha * noise - sigma * x0}
    converted = convert(truth[source], source, target, alpha * x0 + sigma * noise, alpha, sigma)
    torch.testing.assert_close(converted, truth[target])


@given(SCHEDULES, TIMES)
def test_an_exact_edm_denoiser_gives_the_true_score_under_any_schedule(schedule, t):
    def denoise(noised, sigma, conditions):
        return (0.7 + 0.25 / (0.25 + sigma[:, None] ** 2) * (noised - 0.7))[:, None]

    alpha, sigma = schedule(t)
    x_t = torch.randn(1, 5, dtype=torch.double, requires_grad=True)
    marginal = torch.distributions.Normal(alpha * 0.7, (0.25 * alpha**2 + sigma**2).sqrt())
    (score,) = torch.autograd.grad(marginal.log_prob(x_t).sum(), x_t)
    torch.testing.assert_close(
        predict(denoise, "score", x_t, alpha, sigma, torch.ones(1, 1)), score
    )


def test_the_schedules():
    alpha, sigma = ddpm_schedule(200)
    assert (alpha[[0, 99, 199]] ** 2).tolist() == pytest.approx([0.9999, 0.60248, 0.132183], 1e-5)
    torch.testing.assert_close(alpha**2 + sigma**2, torch.ones(200).double())
    continuous = vp_schedule(torch.arange(1, 1001).double() / 1000)
    for limit, discrete in zip(continuous, ddpm_schedule(), strict=True):
        assert (limit - discrete).abs().max() < 2e-3
    ends = torch.tensor([0.0, 1.0]).double()
    assert smld_schedule(ends)[1].tolist() == pytest.approx([0.01, 50])
    assert ve_schedule(ends)[1].tolist() == pytest.approx([0, (50**2 - 0.01**2) ** 0.5])


def test_an_unknown_prediction_is_refused():
    with pytest.raises(ValueError, match="score, x0, noise, v"):
        convert(torch.ones(1), "eps", "x0", *torch.ones(3, 1))
