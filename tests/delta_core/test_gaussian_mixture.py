"""Theorem 1, the sampler and the classifier where the true scores have a closed form."""

import pytest
import torch
from torch.distributions import Normal

from delta_core.diffusion.classifier import classify
from delta_core.diffusion.denoiser import every_class
from delta_core.diffusion.sampler import sample_heun
from delta_core.diffusion.schedules import classifier_sigmas, sampling_sigmas
from delta_core.labels.posteriors import candidate_posterior
from delta_core.labels.transition import Transition
from delta_core.losses import denoising_loss, mixture_loss

MEANS = torch.tensor([[-0.8, 0.0], [0.8, 0.3], [0.0, -0.9]], dtype=torch.double)
STD = 0.3
PRIOR = torch.tensor([0.5, 0.3, 0.2], dtype=torch.double)


def exact(noised, sigma, conditions):
    """E[x0 | noised, y] for one-hot conditions."""
    mean = conditions @ MEANS
    return mean + (STD**2 / (STD**2 + sigma**2))[:, None, None] * (noised[:, None] - mean)


def log_joint(noised, sigma):
    """log q(noised, y), for each class y."""
    density = Normal(MEANS, (STD**2 + sigma**2).sqrt()[:, None, None])
    return density.log_prob(noised[:, None]).sum(2) + PRIOR.log()


def draw(count):
    classes = torch.multinomial(PRIOR, count, replacement=True)
    return MEANS[classes] + STD * torch.randn(count, 2), classes


def weak_label(kind, count):
    """p(z | y) for one observed z, and our posterior given that z."""
    if kind == "noisy":
        transition = Transition(3).double()
        matrix = torch.tensor([[0.6, 0.4, 0.0], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]).double()
        transition.counts.copy_(matrix)
        label = torch.eye(3).double()[1].expand(count, 3)
        return matrix[:, 1], lambda logits: transition.posterior(logits, label)
    mask = torch.tensor([True, kind == "missing", True])
    return mask.double(), lambda logits: candidate_posterior(logits, mask.expand(count, 3))


@pytest.mark.parametrize("kind", ["noisy", "set", "missing"])
def test_theorem_1_eq_6_is_zero_at_the_weak_labels_true_score(kind):
    noised = torch.randn(50, 2, dtype=torch.double, requires_grad=True)
    sigma = torch.logspace(-1.5, 0.7, 50, dtype=torch.double)
    likelihood, posterior = weak_label(kind, 50)
    log_density = (log_joint(noised, sigma).exp() @ likelihood).log()
    (score,) = torch.autograd.grad(log_density.sum(), noised)
    tweedie = noised + sigma[:, None] ** 2 * score

    denoised = exact(noised, sigma, every_class(noised, 3))
    weights = posterior(log_joint(noised, sigma))
    assert mixture_loss(denoised, weights, tweedie, sigma).max() < 1e-12
    # The easily confused weighted sum of losses does not vanish there.
    each = torch.stack([denoising_loss(denoised[:, y], tweedie, sigma) for y in range(3)], dim=1)
    assert (weights * each).sum(1).mean() > 1e-2


def test_the_sampler_solves_a_gaussians_ode_to_second_order():
    noise = torch.randn(100, 2, dtype=torch.double)
    condition = torch.eye(3).double()[1].expand(100, 3)
    truth = MEANS[1] + (80 * noise - MEANS[1]) * STD / (STD**2 + 80**2) ** 0.5
    coarse, fine = (
        (sample_heun(exact, noise, condition, sampling_sigmas(steps)) - truth).abs().max()
        for steps in (32, 64)
    )
    assert fine < 0.005
    assert 3.5 < coarse / fine < 4.8


def test_the_sampler_recovers_a_mixtures_weights_means_and_spread():
    calls = []

    def marginal(noised, sigma, _):
        calls.append(sigma)
        weights = log_joint(noised, sigma).softmax(1)
        return (weights[..., None] * exact(noised, sigma, every_class(noised, 3))).sum(1, True)

    noise = torch.randn(20_000, 2, dtype=torch.double)
    samples = sample_heun(marginal, noise, torch.zeros(20_000, 3), sampling_sigmas(40))
    responsibility = log_joint(samples, torch.zeros(20_000)).softmax(1)
    shares = responsibility.mean(0)
    assert torch.allclose(shares, PRIOR, atol=0.015)
    assert torch.allclose(responsibility.T @ samples / 20_000 / shares[:, None], MEANS, atol=0.02)
    variance = (responsibility * (samples[:, None] - MEANS).square().mean(2)).sum(1).mean()
    assert variance.sqrt() == pytest.approx(STD, abs=0.01)
    assert len(calls) == 2 * 40 - 1


def test_the_classifier_approaches_the_nearest_mean_rule():
    points, _ = draw(500)
    logits = classify(exact, points, 3, classifier_sigmas(64), kappa=1.0)
    assert (logits.argmax(1) == torch.cdist(points, MEANS).argmin(1)).float().mean() > 0.98


def test_the_prior_adds_to_the_logits():
    points, sigmas = draw(5)[0], classifier_sigmas(4)
    plain = classify(exact, points, 3, sigmas, 10.0)
    with_prior = classify(exact, points, 3, sigmas, 10.0, log_prior=PRIOR.log())
    assert torch.allclose(with_prior, plain + PRIOR.log())


def test_online_em_finds_the_transition_matrix():
    truth = torch.tensor([[0.6, 0.4, 0.0], [0.1, 0.7, 0.2], [0.0, 0.0, 1.0]]).double()
    transition = Transition(3).double()
    for _ in range(600):
        points, classes = draw(256)
        label = torch.eye(3).double()[torch.multinomial(truth[classes], 1)[:, 0]]
        transition.update(transition.posterior(log_joint(points, torch.zeros(256)), label), label)
    assert (transition.matrix - truth).abs().max() < 0.02
