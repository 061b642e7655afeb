"""Guidance and iPNDM, on classes whose denoisers and posterior are known exactly."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core import MLP, DeltaFast, Inference, WeakLabels
from delta_core.diffusion.denoiser import every_class
from delta_core.diffusion.guidance import class_posterior, guided
from delta_core.diffusion.sampler import sample_with

MEANS = torch.tensor([[-0.2, 0.0], [0.2, 0.1], [0.0, -0.3]]).double()
LOG_PRIOR = torch.tensor([0.5, 0.3, 0.2]).double().log()


def gaussians(spread):
    def denoise(x, sigma, conditions):
        means, keep = conditions @ MEANS, (spread**2 / (spread**2 + sigma**2))[:, None, None]
        return means + keep * (x[:, None] - means)

    return denoise


def drawn(sampler, steps, *guidance, denoise=None):
    noise = torch.randn(500, 2, generator=torch.Generator().manual_seed(0)).double()
    first = torch.eye(3).double()[0].expand(500, -1)
    return sample_with(
        denoise or gaussians(0.2), noise, first, LOG_PRIOR, sampler, steps, *guidance
    )


@given(st.floats(0.1, 10), st.floats(0, 5))
def test_the_guidance_is_the_gradient_of_the_log_posterior_for_point_classes(sigma, weight):
    x = (sigma * torch.randn(4, 2).double()).requires_grad_()
    level, wanted = x.new_full((4,), sigma), torch.eye(3).double()[[0, 1, 2, 0]]
    log_p = (LOG_PRIOR - torch.cdist(x, MEANS) ** 2 / (2 * sigma**2)).log_softmax(dim=1)
    (gradient,) = torch.autograd.grad((log_p * wanted).sum(), x)
    each = gaussians(0)(x, level, every_class(x, 3))
    torch.testing.assert_close(class_posterior(each, x, level, LOG_PRIOR), log_p.exp())
    denoised, added = guided(gaussians(0), x, level, wanted, LOG_PRIOR, weight)
    torch.testing.assert_close(denoised, wanted @ MEANS)
    torch.testing.assert_close(added, (weight - 1) * sigma**2 * gradient)


@pytest.mark.parametrize("sampler", ["heun", "ipndm"])
def test_guidance_moves_samples_away_from_the_other_classes(sampler):
    def own_share(*guidance):
        return (torch.cdist(drawn(sampler, 12, *guidance), MEANS).argmin(1) == 0).float().mean()

    assert own_share(3) > own_share(3, (0.5, 80)) > own_share() + 0.02
    assert own_share(3, (100, 200)) == own_share()


def test_ipndm_nears_the_exact_flow_with_a_pass_a_step():
    calls = []

    def counted(*arguments):
        calls.append(arguments)
        return gaussians(0.2)(*arguments)

    assert (drawn("ipndm", 12, denoise=counted) - drawn("heun", 200)).abs().mean() < 0.01
    assert len(calls) == 12


def test_a_guided_sample_of_delta_fast_takes_no_more_passes():
    method = DeltaFast(MLP((1, 4, 4), 3, 8, head_width=4), WeakLabels.clean(torch.arange(3), 3))
    passes = []
    method.teacher.network.stem.register_forward_hook(lambda _, x, __: passes.append(len(x[0])))
    method.sample(torch.arange(3), torch.randn(3, 1, 4, 4), Inference(sampler_steps=4, guidance=2))
    assert passes == [3] * 7


@pytest.mark.parametrize("how", [{"guidance": -1}, {"guidance_interval": (5, 1)}])
def test_wrong_guidance_is_refused(how):
    with pytest.raises(ValueError, match="guidance"):
        Inference(**how)
