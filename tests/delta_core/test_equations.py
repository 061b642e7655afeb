"""Each batched equation against a slow loop, the printed formula, autograd or SciPy."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from delta_core import MLP, Denoiser
from delta_core.diffusion.classifier import classify
from delta_core.diffusion.denoiser import every_class
from delta_core.diffusion.ema import ema_decay, update_ema
from delta_core.diffusion.schedules import (
    classifier_sigmas,
    equal_tailed_interval,
    sampling_sigmas,
    training_sigmas,
)
from delta_core.labels.posteriors import candidate_posterior, clip_to_simplex, elr_target
from delta_core.losses import classification_loss, mixture_loss

LOG_NORMAL = stats.lognorm(s=1.2, scale=math.exp(-1.2))


def logit_rows(limit):
    row = st.lists(st.floats(-limit, limit, width=32), min_size=4, max_size=4)
    return row.map(lambda values: torch.tensor([values], dtype=torch.double))


def random_denoiser(**settings):
    network = MLP((1, 3, 3), 4, width=8, **settings)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return Denoiser(network)


def test_preconditioning_is_edms():
    class Probe(torch.nn.Module):
        def forward(self, scaled, c_noise, conditions):
            return (scaled**2 + c_noise[:, None])[:, None]

    noised, sigma = torch.randn(3, 2), torch.tensor([0.01, 0.5, 30.0])
    denoised = Denoiser(Probe())(noised, sigma, torch.ones(3, 1, 1))[:, 0]
    for x, s, got in zip(noised, sigma.tolist(), denoised, strict=True):
        output = (x / math.hypot(s, 0.5)) ** 2 + math.log(s) / 4
        wanted = 0.25 / (s**2 + 0.25) * x + s * 0.5 / math.hypot(s, 0.5) * output
        assert torch.allclose(got, wanted, atol=1e-6)


def test_eq_6_against_a_loop():
    denoised, images = torch.randn(5, 3, 1, 2, 2), torch.randn(5, 1, 2, 2)
    weights, sigma = torch.randn(5, 3).softmax(1), torch.rand(5) + 0.1
    for i, got in enumerate(mixture_loss(denoised, weights, images, sigma)):
        mixture = sum(weights[i, y] * denoised[i, y] for y in range(3))
        wanted = (1 / sigma[i] ** 2 + 4) * ((mixture - images[i]) ** 2).mean()
        assert got.item() == pytest.approx(wanted.item(), rel=1e-5)


def test_eqs_8_and_9_against_a_loop_with_the_same_noise_for_each_class():
    denoiser, images, seen = random_denoiser(), torch.rand(3, 1, 3, 3), []

    def spy(noised, sigma, conditions):
        seen.append((noised, sigma))
        return denoiser(noised, sigma, conditions)

    sigmas = classifier_sigmas(5)
    logits = classify(spy, images, 4, sigmas, kappa=7.0)
    assert [float(sigma[0]) for _, sigma in seen] == sigmas.tolist()
    for i in range(3):
        for y in range(4):
            condition = torch.eye(4)[y][None, None]
            each = [denoiser(x[i : i + 1], s[i : i + 1], condition) for x, s in seen]
            error = sum(((one - images[i]) ** 2).mean().item() for one in each) / 5
            assert logits[i, y] == pytest.approx(-7 * error, rel=1e-4)
    noise = torch.stack([(x - images) / s[0] for x, s in seen]).flatten(0, 1).flatten(1)
    assert noise.std() == pytest.approx(1, abs=0.2)
    assert torch.pdist(noise).min() > 0.5  # no two (image, level) pairs share a draw


def test_an_images_logits_do_not_depend_on_its_batch():
    denoiser, images, sigmas = random_denoiser(), torch.rand(6, 1, 3, 3), classifier_sigmas(3)
    together = classify(denoiser, images, 4, sigmas, 7.0)
    assert torch.allclose(classify(denoiser, images[4:], 4, sigmas, 7.0), together[4:], atol=1e-5)


def test_all_conditions_of_an_image_share_one_dropout_mask():
    denoiser, images = random_denoiser(dropout=0.5), torch.ones(2, 1, 3, 3)
    same_class = every_class(images, 4)[:, [1, 1, 1]]
    denoised = denoiser(images, torch.ones(2), same_class)
    assert torch.allclose(denoised[:, 0], denoised[:, 2], atol=1e-6)
    assert not torch.allclose(denoised[0], denoised[1], atol=1e-3)


@given(logit_rows(5), logit_rows(5), st.integers(0, 3), st.floats(0, 7))
def test_eq_11_is_the_printed_target_and_has_elrs_gradient(logits, teacher, given_class, strength):
    logits.requires_grad_()
    label = torch.eye(4).double()[[given_class]]
    f, f_teacher = logits.softmax(1), teacher.softmax(1)
    delta = (f * f_teacher).sum()
    target = elr_target(logits, teacher, label, strength)
    assert torch.allclose(target, label - strength * f * (delta - f_teacher) / (1 - delta))

    elr = -f[0, given_class].log() + strength * (1 - delta).log()
    (wanted,) = torch.autograd.grad(elr, logits)
    (got,) = torch.autograd.grad(classification_loss(logits, target).sum(), logits)
    assert torch.allclose(got, wanted, atol=1e-9)


@pytest.mark.parametrize("autocast", [False, True])
@given(logits=logit_rows(10_000), teacher=logit_rows(10_000), agree=st.booleans())
def test_eq_11_stays_finite_when_both_networks_are_sure(autocast, logits, teacher, agree):
    logits = logits.float().requires_grad_()
    teacher = logits.detach() if agree else teacher.float()
    with torch.autocast("cpu", enabled=autocast):
        target = elr_target(logits, teacher, torch.eye(4)[[0]], 3.0)
        loss = classification_loss(logits, target).sum()
    assert loss.isfinite()
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()
    weights = clip_to_simplex(target)
    assert weights.min() >= 0
    assert weights.sum().item() == pytest.approx(1, abs=1e-5)


@given(logit_rows(20), st.sets(st.integers(0, 3), min_size=1))
def test_eqs_10_12_and_13_against_a_loop(teacher, candidates):
    f = teacher.softmax(1)[0].tolist()
    wanted = [f[y] / sum(f[c] for c in candidates) if y in candidates else 0 for y in range(4)]
    posterior = candidate_posterior(teacher, torch.tensor([[y in candidates for y in range(4)]]))
    assert posterior[0].tolist() == pytest.approx(wanted)
    model = [0.1, 0.2, 0.3, 0.4]
    loss = classification_loss(torch.tensor([model]).log() + 5, posterior)
    cross_entropy = -sum(p * math.log(q) for p, q in zip(wanted, model, strict=True))
    assert loss.item() == pytest.approx(cross_entropy, rel=1e-5)


@given(st.floats(0.01, 80))
def test_eq_15_against_root_finding(length):
    def excess(low):
        return LOG_NORMAL.cdf(low) - LOG_NORMAL.sf(low + length)

    low = optimize.brentq(excess, 1e-9, 1, xtol=1e-14)
    assert equal_tailed_interval(length) == pytest.approx((low, low + length), rel=1e-6)


def test_the_classifiers_levels_split_the_papers_interval_into_equal_masses():
    low, high = equal_tailed_interval(6.4)
    assert low == pytest.approx(0.014143, abs=1e-6)
    mass = LOG_NORMAL.cdf(classifier_sigmas(4).numpy()) - LOG_NORMAL.cdf(low)
    mass /= LOG_NORMAL.cdf(high) - LOG_NORMAL.cdf(low)
    assert mass == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=1e-6)


def test_edms_noise_levels():
    levels = sampling_sigmas(18)[[0, 1, 9, 17, 18]].tolist()
    assert levels == pytest.approx([80, 57.586, 1.9233, 0.002, 0], rel=1e-4)
    drawn = training_sigmas(20_000, torch.Generator().manual_seed(0))
    assert stats.kstest(drawn, LOG_NORMAL.cdf).pvalue > 0.01


def test_the_ema_has_edms_half_life_and_ramp():
    assert ema_decay(0, 64) == 0
    assert ema_decay(12_800, 64) ** 10 == pytest.approx(0.5)
    assert ema_decay(12_800_000, 64) == pytest.approx(0.99991128, abs=1e-8)
    average, model = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    wanted = 0.9 * average.weight.item() + 0.1 * model.weight.item()
    update_ema(average, model, 0.9)
    assert average.weight.item() == pytest.approx(wanted)
