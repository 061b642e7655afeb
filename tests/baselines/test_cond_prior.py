"""The learned prior's process against Gaussian algebra, and its method against that process."""

from collections import deque
from itertools import repeat

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_classifiers import close

from baselines.diffusion.cond_prior import CondPrior
from baselines.diffusion.interpolating import diffuse, make_process, reverse
from delta_core import MLP, Batch, DDPMpp, Step, WeakLabels, train_step

BETA = torch.linspace(1e-4, 0.02, 200, dtype=torch.double)
LABELS = WeakLabels.clean(torch.arange(6) % 3, 3)


def process(tau, beta=BETA):
    return make_process(beta, torch.linspace(0, tau, len(beta), dtype=torch.double))


def method(network=None, **settings):
    network = network or MLP((2, 4, 4), 3, width=8)
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    return CondPrior(network, LABELS, CondPrior.Settings(**settings), image_shape=(1, 4, 4))


@pytest.mark.parametrize(
    ("t", "wanted"),
    [
        (1, [0.9999, 1e-4, 1e-4, 1.00005, 0, 0.0100005, 0]),
        (2, [0.9997, 2.8761e-4, 1.88332e-4, 1.00132, -0.00121843, 0.0113425, 6.54818e-5]),
        (100, [0.60248, 0.324456, 0.0119141, 0.997541, 0.0058192, 0.0152473, 0.011718]),
        (200, [0.132183, 0.803048, 0.0374106, 0.98867, 0.00781057, 0.0133057, 0.0372542]),
    ],
)
def test_the_coefficients_of_the_default_schedule(t, wanted):
    p = method().process
    ours = [p.alpha_bar, p.variance, p.step_variance, p.of_x, p.of_y, p.of_noise]
    assert [x[t - 1].item() for x in [*ours, p.reverse_variance]] == pytest.approx(wanted, rel=1e-5)


def test_at_m_0_it_is_ddpm():
    p, alpha_bar = process(0), (1 - BETA).cumprod(dim=0)
    before = torch.cat([torch.ones(1), alpha_bar[:-1]])
    torch.testing.assert_close(p.of_x, (1 - BETA).rsqrt())
    torch.testing.assert_close(p.of_noise, BETA / ((1 - BETA) * (1 - alpha_bar)).sqrt())
    torch.testing.assert_close(p.reverse_variance, (1 - before) / (1 - alpha_bar) * BETA)
    torch.testing.assert_close(p.step_variance, BETA)
    assert not p.of_y.any()


@given(st.floats(0, 1), st.integers(1, 199), *[st.floats(-2, 2)] * 3)
def test_a_reverse_step_is_gaussian_conditioning(tau, i, x0, y, noise):
    p = process(tau)
    x, target = diffuse(x0, y, noise, p.alpha_bar[i], p.m[i], p.variance[i])
    means = p.alpha_bar.sqrt() * ((1 - p.m) * x0 + p.m * y)
    covariance = (1 - p.m[i]) / (1 - p.m[i - 1]) * (1 - BETA[i]).sqrt() * p.variance[i - 1]
    mean = means[i - 1] + covariance / p.variance[i] * (x - means[i])
    torch.testing.assert_close(p.of_x[i] * x + p.of_y[i] * y - p.of_noise[i] * target, mean)
    variance = p.variance[i - 1] - covariance**2 / p.variance[i]
    torch.testing.assert_close(p.reverse_variance[i], variance)


@pytest.mark.parametrize("tau", [0, 0.3, 0.7, 1.0])
def test_an_exact_denoiser_returns_gaussian_datas_spread(tau):
    p, y, spread = process(tau), torch.full((20_000,), 0.3), 0.5

    def epsilon(x, t):
        scale, m = p.alpha_bar[t - 1].sqrt(), p.m[t - 1]
        gain = scale * (1 - m)
        x0 = gain * spread**2 / ((gain * spread) ** 2 + p.variance[t - 1]) * (x - scale * m * y)
        return (x - scale * x0) / (1 - scale**2).sqrt()

    (samples,) = deque(reverse(p, epsilon, y, map(torch.randn_like, repeat(y))), maxlen=1)
    assert samples.std() == pytest.approx(0.491, abs=0.008)  # 200 steps lose 2% of it
    assert samples.mean() == pytest.approx(0, abs=0.012)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tau": 1.2}, r"the image's weight 1 - m is -0.00101 at t=167"),
        ({"tau": 3.0}, r"the variance 1 - alpha_bar - m\^2 alpha_bar is -"),
        ({"tau": 1.0, "timesteps": 50}, "must be positive: m grows too fast"),
        ({"last_beta": 1.0}, "below 1"),
    ],
)
def test_a_schedule_that_is_no_diffusion_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        method(**settings)


def test_a_step_that_would_need_a_negative_variance_is_refused():
    with pytest.raises(ValueError, match=r"variance of a single step is -.* at t=3"):
        make_process(torch.tensor([0.5, 0.01, 0.01]), torch.tensor([0.2, 0.2, 0.0]))


def test_the_loss_and_the_class_images_gradient():
    ours, step = method(), Step(0, 1)
    images, table = torch.randn(6, 1, 4, 4), ours.denoiser.network.class_images
    rng, p, errors = step.generator("noise"), ours.process, []
    indices, noise = torch.randint(200, (6,), generator=rng), torch.randn(6, 1, 4, 4, generator=rng)
    for row, i in enumerate(indices):
        a, m, y = p.alpha_bar[i].float(), p.m[i].float(), table[row % 3]
        x = a.sqrt() * ((1 - m) * images[row] + m * y) + p.variance[i].sqrt() * noise[row]
        inputs = x.detach()[None] / a.sqrt(), ((1 - a) / a).sqrt()[None], torch.eye(3)[row % 3]
        estimate = ours.denoiser(*inputs[:2], inputs[2][None, None])[0, 0]
        gap = ((x.detach() - a.sqrt() * estimate) - (x - a.sqrt() * images[row])) / (1 - a).sqrt()
        errors.append(torch.where(gap.abs() < 1, gap**2 / 2, gap.abs() - 0.5))
    loss = ours.losses(Batch(images, LABELS, torch.arange(6)), step).terms["generative"]
    close(loss, wanted := torch.stack(errors).mean())
    close(*(torch.autograd.grad(x, table)[0] for x in (loss, wanted)))


@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
def test_the_class_reaches_the_network_only_as_an_image_of_norm_at_most_1(autocast):
    ours = method(DDPMpp((2, 4, 4), 3, 4, (1,), 1), lr=0.5, augment=0.5)
    batch = Batch(torch.randn(6, 1, 4, 4), LABELS, torch.arange(6))
    train_step(ours, ours.optimisers(), batch, Step(0, 1), autocast, micro_batch=4)
    beside = ours.denoiser.network
    close(beside.class_images.flatten(1).norm(dim=1), [1, 1, 1])
    assert not beside.network.embedding.of_class.weight.grad.any()


def test_a_sample_does_not_depend_on_its_batch():
    ours, classes, noise = method(), torch.tensor([0, 1, 2]), torch.randn(3, 1, 4, 4)
    close(ours.sample(classes, noise)[1:], ours.sample(classes[1:], noise[1:]))
    shown = ours.exhibits(noise)["trajectory"]
    assert shown.row_labels == [f"t={t}" for t in range(200, -1, -40)]
    close(shown.images[-1], ours.sample(classes, noise))
