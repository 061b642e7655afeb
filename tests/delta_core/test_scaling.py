"""Split batches, top-k classes, and a step that never makes the host wait."""

import pytest
import torch
from torch import nn
from toys import NoBlockingCopies

from delta_core import (
    EDM,
    MLP,
    Batches,
    DDPMpp,
    Delta,
    DeltaFast,
    Naive,
    Step,
    Vanilla,
    WeakLabels,
    corruptions,
    train_step,
)

CLASSES = 6
TRUE = torch.arange(24) % CLASSES
NOISY, SETS = corruptions.symmetric(TRUE, CLASSES, 0), corruptions.random_sets(TRUE, CLASSES, 0)
MIXED = WeakLabels(torch.where(TRUE[:, None] < 3, NOISY.mask, SETS.mask), TRUE >= 3)
CASES = [
    (EDM, {}),
    (Naive, {"augment": 0.5}),
    (Vanilla, {}),
    (Vanilla, {"top_k": 3, "augment": 0.5}),
    (Delta, {}),
    (Delta, {"top_k": 3, "augment": 0.5, "elr_weights": "target"}),
    (Delta, {"top_k": 3, "posterior": "transition"}),
    (DeltaFast, {"held_out_share": 0.5, "augment": 0.5}),
]


def head_for(kind):
    return {"head_width": 4} if kind is DeltaFast else {}


def build(kind, settings, network=None, labels=MIXED):
    torch.manual_seed(0)
    labels = WeakLabels.clean(TRUE, CLASSES) if kind is EDM else labels
    network = network or DDPMpp((1, 8, 8), CLASSES, 4, (1, 2), 1, [4], 0.3, **head_for(kind))
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.3)
    method = kind(network, labels, kind.Settings(**settings)).double()
    return method, Batches(torch.randn(24, 1, 8, 8).double(), labels, batch_size=7)


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.double)
    yield
    torch.set_default_dtype(torch.float32)


def after_a_step(method, batches, micro_batch=None):
    step = Step(5, 10)
    losses = train_step(method, method.optimisers(), batches.at(5), step, micro_batch=micro_batch)
    gradient = torch.cat([weights.grad.flatten() for weights in method.denoiser.parameters()])
    return gradient, losses.terms, losses.stats, dict(method.named_buffers())


@pytest.mark.usefixtures("doubles")
@pytest.mark.parametrize(("kind", "settings"), CASES)
def test_split_and_whole_batches_give_the_same_gradient(kind, settings):
    whole = after_a_step(*build(kind, settings))
    assert whole[0].norm() > 0.1
    for size in (1, 3):
        split = after_a_step(*build(kind, settings), size)
        torch.testing.assert_close(split, whole, rtol=1e-9, atol=1e-10)


@pytest.mark.usefixtures("doubles")
def test_so_does_the_mlp():
    def gradient(size):
        network = MLP((1, 8, 8), CLASSES, width=8, dropout=0.3)
        return after_a_step(*build(Delta, {}, network), size)[0]

    torch.testing.assert_close(gradient(2), gradient(None))


def test_a_method_that_has_not_said_it_can_be_split_is_not():
    class Own(Naive):
        def losses(self, batch, step):
            return super().losses(batch, step)

    assert not Naive(nn.BatchNorm1d(2), MIXED).can_split
    assert not Naive(nn.Dropout(0.1), MIXED).can_split
    with pytest.raises(ValueError, match="Own needs its whole batch"):
        after_a_step(*build(Own, {}), 2)


@pytest.mark.usefixtures("doubles")
def test_unchecked_steps_survive_a_gradient_that_is_not_finite():
    method, batches = build(Naive, {}, Table())
    method.denoiser.network.images.register_hook(lambda gradient: gradient / 0)
    train_step(method, method.optimisers(), batches.at(0), Step(0, 9), check_finite=False)
    assert all(weights.isfinite().all() for weights in method.parameters())


@pytest.mark.parametrize(("kind", "settings"), CASES)
def test_a_step_reads_no_value_back_and_leaves_nothing_on_the_host(kind, settings):
    """Tensors on the meta device have no values to read, and do not mix with the CPU's."""
    method, batches = build(
        kind, settings, DDPMpp((1, 8, 8), CLASSES, 4, (1,), 1, **head_for(kind))
    )
    method.to("meta", torch.float32)
    batches.images, batches.labels = batches.images.float().to("meta"), batches.labels.to("meta")
    optimiser = torch.optim.SGD(method.denoiser.parameters())  # fused Adam has no kernel there
    with NoBlockingCopies():
        arguments = (method, [optimiser], batches.at(5), Step(5, 10))
        assert train_step(*arguments, micro_batch=4, check_finite=False).terms["generative"].is_meta
    with pytest.raises(RuntimeError, match="meta"):
        train_step(*arguments)


class Table(nn.Module):
    """Each class has an image of its own, so a gradient shows which classes it went through."""

    def __init__(self):
        super().__init__()
        self.images, self.asked = nn.Parameter(torch.zeros(CLASSES, 64)), []

    def forward(self, scaled, c_noise, conditions):
        self.asked.append(conditions.shape[1])
        return (conditions @ self.images).unflatten(2, (1, 8, 8))


@pytest.mark.usefixtures("doubles")
@pytest.mark.parametrize("row", range(8))
def test_top_k_is_the_loss_of_the_k_heaviest_classes(row):
    plain = {"kappa": 20.0, "cls_weight": 0.1, "weighted_logits": False}
    method, batches = build(Delta, {"top_k": 3, **plain}, Table(), SETS)
    batch, step = batches.at(row)[:1], Step(row, 10)
    terms = method.losses(batch, step).terms
    assert method.denoiser.network.asked == [3]
    assert method.teacher.network.asked == [3, 3]

    noised, sigma = method.add_noise(batch.images, step)
    denoised = method.denoiser(noised, sigma, torch.eye(CLASSES)[None])[0].flatten(1)
    logits = -20 * (denoised - batch.images.flatten()).square().mean(1)  # the teacher is a copy
    posterior = logits.softmax(0) * batch.labels.mask[0]
    posterior /= posterior.sum()
    kept = (posterior + logits.softmax(0)).argsort(descending=True)[:3]
    weights = posterior[kept] / posterior[kept].sum()
    error = (weights @ denoised[kept] - batch.images.flatten()).square().mean()
    wanted = {
        "generative": error * (4 + sigma[0] ** -2),
        "classification": -0.1 * weights @ logits[kept].log_softmax(0),
    }
    torch.testing.assert_close(terms, wanted)
    (gradient,) = torch.autograd.grad(sum(terms.values()), method.denoiser.network.images)
    assert set(gradient.abs().sum(1).nonzero().flatten().tolist()) == set(kept.tolist())


@pytest.mark.usefixtures("doubles")
def test_top_k_keeps_a_noisy_label_and_does_not_bend_the_transition_matrix():
    method, _ = build(Delta, {"top_k": 2}, Table(), NOISY)
    against_the_label = -50.0 * NOISY.mask + torch.randn(24, CLASSES)
    assert NOISY.mask.gather(1, method.shortlist(against_the_label, NOISY).classes).any(1).all()

    def counts(top_k):
        settings = {"top_k": top_k, "posterior": "transition"}
        return after_a_step(*build(Delta, settings, Table(), NOISY))[3]["transition.counts"]

    torch.testing.assert_close(counts(2), counts(None))


@pytest.mark.parametrize("settings", [{"top_k": 1}, {"augment": True}, {"augment": 2}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Delta.Settings(**settings)


def test_augmentation_needs_a_network_that_is_told_of_it():
    with pytest.raises(ValueError, match="MLP does not"):
        build(Naive, {"augment": 0.12}, MLP((1, 8, 8), CLASSES))
