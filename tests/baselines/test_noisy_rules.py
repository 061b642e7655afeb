"""What sets each method for noisy labels apart, against a worked value or a slow loop."""

import math

import pytest
import torch
from scipy import stats
from tiny_classifiers import (
    CLASSES,
    IMAGES,
    Constant,
    P,
    ce,
    close,
    make,
    mean,
    norm,
    one_image,
    steps_of,
    weak_labels,
)

from baselines.noisy.ce import CE
from baselines.noisy.coteaching import CoTeaching
from baselines.noisy.elr import ELR
from baselines.noisy.mixup import Mixup
from baselines.noisy.pencil import Pencil
from delta_core import Batch, Step, WeakLabels

LABELS = weak_labels("noisy")
GIVEN = LABELS.mask.float()


def test_ce_is_minus_log_p_of_the_given_label():
    labels = WeakLabels.noisy(torch.tensor([1]), CLASSES)
    losses = make(CE, labels, Constant(P)).losses(one_image(labels), Step(0, 1))
    close(losses.terms["classification"], -math.log(0.2))


def test_mixup_blends_images_and_labels_alike_with_one_beta_draw_a_batch():
    labels, seen, blends = WeakLabels.noisy(torch.arange(4), CLASSES), [], []
    method = make(Mixup, labels, Constant(P), view="plain", alpha=2.0)
    method.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1)))
    # Image i is the i-th unit vector, so a blend of images spells out its blend of labels.
    batch = Batch(torch.eye(4).view(4, 1, 2, 2), labels, torch.arange(4))
    for index in range(300):
        loss = method.losses(batch, Step(index, 300)).terms["classification"]
        close(loss, mean(ce(row, P[0]) for row in seen[-1]))
        close(seen[-1].sum(dim=0), torch.ones(4))
        own = {round(x, 5) for x in seen[-1].diagonal().tolist()} - {1.0}
        assert len(own) <= 1
        blends += own
    assert stats.kstest(blends, stats.beta(2, 2).cdf).pvalue > 0.01
    assert stats.kstest(blends, "uniform").pvalue < 0.01


def test_mixups_labels_follow_its_images():
    labels, seen = WeakLabels.noisy(torch.arange(4), CLASSES), []
    p = torch.rand(4, CLASSES).softmax(dim=1)
    method = make(Mixup, labels, Constant(p), view="plain")
    method.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1)))
    batch = Batch(torch.eye(4).view(4, 1, 2, 2), labels, torch.arange(4))
    for index in range(5):
        loss = method.losses(batch, Step(index, 5)).terms["classification"]
        close(loss, mean(map(ce, seen[-1], p)))


def test_coteaching_learns_from_the_peers_smallest_losses():
    method = make(CoTeaching, LABELS, noise_rate=0.5, ramp_share=0.5)
    assert not torch.equal(method.network.body.weight, method.peer.body.weight)
    for (batch, step, take), kept in zip(
        steps_of(method, LABELS, 8), [8, 7, 6, 5, 4, 4, 4, 4], strict=True
    ):
        images = method.weak(batch.images, step)
        ours, peers = (
            list(map(ce, GIVEN[batch.indices], network(images).softmax(1)))
            for network in (method.network, method.peer)
        )
        terms = take().terms
        close(
            terms["network"], mean(ours[i] for i in sorted(range(8), key=peers.__getitem__)[:kept])
        )
        close(terms["peer"], mean(peers[i] for i in sorted(range(8), key=ours.__getitem__)[:kept]))


def test_coteaching_must_be_told_the_noise_rate():
    with pytest.raises(ValueError, match=r"method\.noise_rate="):
        make(CoTeaching, LABELS)


def test_elr_at_a_first_visit():
    labels = WeakLabels.noisy(torch.tensor([1]), CLASSES)
    losses = make(ELR, labels, Constant(P), strength=1.0).losses(one_image(labels), Step(0, 1))
    close(losses.terms["early_learning"], -0.107585)


def test_elr_moves_its_targets_before_the_loss_and_passes_no_gradient_through_them():
    method, targets = make(ELR, LABELS), torch.zeros(IMAGES, CLASSES)
    for batch, step, take in steps_of(method, LABELS, 9):
        p = method.network(method.weak(batch.images, step)).softmax(1).clamp(1e-4, 1 - 1e-4)
        for i, row in zip(batch.indices, p.detach(), strict=True):
            targets[i] = 0.7 * targets[i] + 0.3 * norm(row)
        wanted = 3 * mean((1 - t @ x).log() for t, x in zip(targets[batch.indices], p, strict=True))
        term = method.losses(batch, step).terms["early_learning"]
        close(*(torch.autograd.grad(x, method.network.head.bias)[0] for x in (term, wanted)))
        close(take().terms["early_learning"], wanted)
        close(method.targets, targets)


def test_pencils_three_stages_and_its_bare_gradient_steps_on_the_labels():
    method = make(Pencil, LABELS, warmup_share=0.25, finetune_share=0.25, label_lr=20.0)
    u, s = 10 * GIVEN, method.settings

    def kl(p, soft):
        return (p * (p / soft).log()).sum(dim=1).mean() / CLASSES

    for batch, step, take in steps_of(method, LABELS, 12):
        p = method.network(method.weak(batch.images, step)).softmax(1)
        rows, given = u[batch.indices], GIVEN[batch.indices]
        wanted = {"classification": kl(p, rows.softmax(1))}
        if step.index < 3:
            wanted["classification"] = mean(map(ce, given, p))
        elif step.index < 9:
            wanted["entropy"] = s.entropy_weight * mean(map(ce, p, p)) / CLASSES
            # 6 steps of 8 are 2 visits, in place of 130; and the batch is 8, in place of 128.
            for _ in range(130 // 2):
                soft = rows.requires_grad_().softmax(1)
                as_with_10_classes = kl(p, soft) * CLASSES / 10
                whole = as_with_10_classes + s.compatibility_weight * mean(map(ce, given, soft))
                rows = rows.detach() - 20 * (8 / 128) * torch.autograd.grad(whole, rows)[0]
            u[batch.indices] = rows
        terms = take().terms
        assert terms.keys() == wanted.keys()
        for name in wanted:
            close(terms[name], wanted[name])
        close(method.label_logits, u)
    assert (u - 10 * GIVEN).abs().max() > 0.5


@pytest.mark.parametrize("visits", [3, 4, 130])
@pytest.mark.parametrize(("alpha", "corrected"), [(0.1, 0.4955), (0.01, 0.901)])
def test_pencil_settles_a_wrong_label_at_one_place_in_any_run(visits, alpha, corrected):
    """The labels' gradient is zero at (p + 10 alpha given) / (1 + 10 alpha)."""
    labels = WeakLabels.noisy(torch.tensor([1]), 10)
    sure = torch.full((1, 10), 0.001).index_fill(1, torch.tensor([0]), 0.991)
    stages = {"warmup_share": 0.0, "finetune_share": 0.0}
    method = make(Pencil, labels, Constant(sure), compatibility_weight=alpha, **stages)
    for index in range(visits):
        batch, step = one_image(labels), Step(index, visits)
        method.after_step(batch, step, method.losses(batch, step))
    assert method.label_logits.softmax(1)[0, 0].item() == pytest.approx(corrected, abs=0.01)
