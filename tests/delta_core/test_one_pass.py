"""DELTA-fast: its networks, its loss, and the ceiling on its transition matrix."""

import copy

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark.config import flops
from delta_core import (
    MLP,
    Batches,
    DDPMpp,
    Delta,
    DeltaFast,
    DeltaFastSettings,
    DeltaSettings,
    Step,
    WeakLabels,
    corruptions,
)
from delta_core.diffusion.denoiser import every_class
from delta_core.labels.transition import AnchoredTransition, Transition

SHAPE, CLASSES = (1, 4, 4), 4
NETWORKS = {
    "mlp": lambda **head: MLP(SHAPE, CLASSES, width=16, head_width=8, **head),
    "unet": lambda **head: DDPMpp(SHAPE, CLASSES, 8, [1], 1, dropout=0, head_width=8, **head),
}
NOISY = corruptions.symmetric(torch.arange(40) % CLASSES, CLASSES, 0, rate=0.4)
IMAGES, STEP = torch.linspace(0, 99, 640).sin().reshape(40, *SHAPE), Step(5, 10)


def shaken(network):
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return network


@pytest.mark.parametrize("blocks", [0, 1])
@pytest.mark.parametrize("name", NETWORKS)
def test_one_head_alone_gives_that_class_of_the_whole_pass_for_less(name, blocks):
    network, x, level = shaken(NETWORKS[name](head_blocks=blocks)), IMAGES[:3], torch.randn(3)
    with FlopCounterMode(display=False) as whole:
        together = network(x, level, every_class(x, CLASSES))
    with FlopCounterMode(display=False) as single:
        alone = network(x, level, torch.eye(CLASSES)[[2, 0, 3], None])
    torch.testing.assert_close(alone[:, 0], together[[0, 1, 2], [2, 0, 3]], atol=1e-4, rtol=1e-4)
    assert (together[:, 0] - together[:, 1]).abs().max() > 0.01
    assert single.get_total_flops() < whole.get_total_flops()


@pytest.mark.parametrize(("classes", "most"), [(10, 1.01), (100, 1.02)])
def test_on_the_papers_network_all_classes_take_the_flops_of_one(classes, most):
    plain, fast = (
        flops.Network("delta_core.DDPMpp", settings, (3, 32, 32), classes, None)
        for settings in ("{}", '{"head_width": 64}')
    )
    assert 1 < fast.flop(classes) / plain.flop(1) < most


def gradients(method, labels):
    method.zero_grad()
    losses = method.losses(next(iter(Batches(IMAGES, labels, 40).everything())), STEP)
    sum(losses.terms.values()).backward()
    return torch.cat([weights.grad.flatten() for weights in method.denoiser.parameters()])


@pytest.mark.parametrize("teacher", ["live", "ema"])
def test_with_no_label_held_out_it_is_delta_with_the_transition_posterior(teacher):
    network = shaken(NETWORKS["mlp"]())
    fast = DeltaFast(network, NOISY, DeltaFastSettings(held_out_share=0, teacher=teacher))
    delta = Delta(
        copy.deepcopy(network),
        NOISY,
        DeltaSettings(posterior="transition", transition_diagonal=0.5),
    )
    # The live network needs no teacher, and the other follows its own.
    delta.teacher = shaken(fast.teacher) if teacher == "ema" else delta.teacher
    shaken(fast.teacher)
    torch.testing.assert_close(gradients(fast, NOISY), gradients(delta, NOISY))


def test_a_held_out_label_never_reaches_a_gradient():
    method = DeltaFast(shaken(NETWORKS["mlp"]()), NOISY)
    assert method.held_out.sum() == 4

    def with_other_labels(rows):
        mask = torch.where(rows[:, None], NOISY.mask.roll(1, dims=1), NOISY.mask)
        return gradients(method, WeakLabels(mask, NOISY.trusted))

    assert torch.equal(with_other_labels(method.held_out), gradients(method, NOISY))
    assert not torch.allclose(with_other_labels(~method.held_out), gradients(method, NOISY))


def test_two_classes_start_with_labels_that_mean_something():
    labels = WeakLabels.noisy(torch.arange(40) % 2, 2)
    matrix = DeltaFast(MLP(SHAPE, 2, head_width=4), labels).transition.matrix
    assert matrix.diagonal().tolist() == pytest.approx([0.75, 0.75])


def test_trusted_labels_are_never_held_out():
    mixed = WeakLabels(NOISY.mask, torch.arange(40) < 20)
    held_out = DeltaFast(NETWORKS["mlp"](), mixed).held_out
    assert (held_out[:20].sum(), held_out[20:].sum()) == (0, 2)


@pytest.mark.parametrize("start", [0.5, 0.9])
@pytest.mark.parametrize("rate", [0.0, 0.2, 0.6])
def test_the_matrix_stays_true_where_the_network_has_all_but_memorised_its_labels(rate, start):
    true = torch.arange(2000) % 10
    given, right = corruptions.symmetric(true, 10, 0, rate=rate).mask.float(), torch.eye(10)[true]
    held_out = torch.arange(2000)[:, None] < 1000
    logits = 9 * right + torch.where(held_out, 0, 14 * given)
    plain, anchored = Transition(10, start), AnchoredTransition(10, 1000, start)
    for step in range(300):
        plain.update(plain.posterior(logits[1000:], given[1000:]), given[1000:])
        posterior = anchored.posterior(logits, given)
        anchored.update(posterior, given)
        anchored.anchor(posterior * held_out, given, step)
    assert plain.matrix.diagonal().mean() > 0.98
    assert anchored.matrix.diagonal().mean() == pytest.approx(1 - rate, abs=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DeltaFastSettings(posterior="elr"), "transition"),
        (lambda: DeltaFastSettings(top_k=3), "Set shortlist instead"),
        (lambda: DeltaFastSettings(held_out_share=1), "held_out_share"),
        (lambda: MLP(SHAPE, CLASSES, head_width=0), "head_width"),
        (lambda: NETWORKS["unet"](head_blocks=-1), "head_blocks"),
    ],
)
def test_a_wrong_setting_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("floor", [None, 0.5])
def test_a_floor_keeps_a_class_that_the_network_never_chooses(floor):
    labels = torch.eye(4).repeat(16, 1)
    logits = 30 * torch.eye(4)[torch.arange(64) % 3]  # sure, unrelated to the labels, and never 3
    transition = AnchoredTransition(4, 100, 0.5, momentum=0.9, floor=floor)
    for step in range(200):
        posterior = transition.posterior(logits, labels)
        transition.update(posterior, labels)
        transition.anchor(posterior, labels, step)
    diagonal, kept = transition.matrix.diagonal(), posterior[3::4, 3].mean()
    torch.testing.assert_close(transition.matrix.sum(dim=1), torch.ones(4))
    if floor:
        assert diagonal.min() >= 0.5 - 1e-6
        assert kept == pytest.approx(1 / 3, abs=0.01)  # where trust = 1 - trust / floor
    else:
        assert diagonal[:3].max() < 0.35
        assert kept < 1e-6


def test_a_floor_changes_nothing_while_the_classes_are_healthy():
    logits, labels = torch.randn(8, 4), torch.eye(4).repeat(2, 1)
    guarded, plain = Transition(4, 0.7, floor=0.5), Transition(4, 0.7)
    torch.testing.assert_close(guarded.posterior(logits, labels), plain.posterior(logits, labels))
