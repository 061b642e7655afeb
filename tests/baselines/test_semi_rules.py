"""What sets each method for few labels apart, against a worked value or a slow loop."""

import math
from dataclasses import replace

import pytest
import torch
from tiny_classifiers import (
    CLASSES,
    IMAGES,
    ce,
    close,
    make,
    mean,
    norm,
    one_hot,
    steps_of,
    weak_labels,
)

from baselines.semi.comatch import CoMatch
from baselines.semi.dash import Dash
from baselines.semi.flexmatch import FlexMatch
from baselines.semi.labelled_only import LabelledOnly
from baselines.semi.simmatch import SimMatch
from baselines.semi.softmatch import SoftMatch, gaussian_weights
from delta_core import Batches, Step, WeakLabels

LABELS = weak_labels("semi")
Y = LABELS.uniform()


@torch.no_grad()
def outputs(method, batch, step, copies=1, **options):
    """Of the 2 labelled images, the 6 others' weak view, and each of their strong views."""
    weak, strong = method.weak(batch.images, step), method.strong(batch.images[2:], step, copies)
    return [method.network(x, **options) for x in (weak[:2], weak[2:], *strong.chunk(copies))]


def check_shared(terms, batch, labelled, strong, targets, weights):
    close(terms["labelled"], mean(map(ce, Y[batch.indices[:2]], labelled.softmax(1))))
    rows = zip(weights, targets, strong.softmax(1), strict=True)
    close(terms["unlabelled"], sum(float(m) * ce(t, p) for m, t, p in rows) / 6)


def aligned(p, batch_means):
    return torch.stack([norm(row / (mean(batch_means[-32:]) + 1e-6)) for row in p])


def test_a_batch_is_labelled_images_and_then_any():
    batches = Batches(torch.zeros(IMAGES, 1, 8, 8), LABELS, 8, 0, 0.25, labelled_apart=True)
    drawn = torch.stack([batches.at(index).indices for index in range(4)])
    assert sorted(drawn[:, :2].flatten()) == LABELS.labelled.nonzero()[:, 0].tolist()
    assert sorted(drawn[:, 2:].flatten()) == list(range(IMAGES))


def test_batches_that_cannot_serve_are_explained():
    images = torch.zeros(IMAGES, 1, 8, 8)
    with pytest.raises(ValueError, match="no room for a labelled image"):
        Batches(images, LABELS, 4, 0, 0.125, labelled_apart=True)
    with pytest.raises(ValueError, match="no image has a label"):
        Batches(images, WeakLabels.semi(torch.full((IMAGES,), -1), 4), labelled_apart=True)
    with pytest.raises(ValueError, match="labelled_apart=True"):
        make(FlexMatch, LABELS).losses(Batches(images, LABELS, 8, 0, 0).at(0), Step(0, 1))


def test_the_control_ignores_the_other_images_and_is_evaluated_by_its_average():
    method = make(LabelledOnly, LABELS)
    batch, step, take = next(steps_of(method, LABELS, 100_000))
    p = method.network(method.weak(batch.images[:2], step)).softmax(1)
    spoilt = replace(batch, images=batch.images.index_fill(0, torch.arange(2, 8), math.nan))
    close(method.losses(spoilt, step).terms["labelled"], mean(map(ce, Y[batch.indices[:2]], p)))
    before = method.network.head.bias.clone()
    take()
    close((method.average.head.bias - before) * 1000, method.network.head.bias - before)
    assert torch.equal(method.predict(batch.images), method.average(batch.images))


def test_flexmatchs_thresholds():
    method = make(FlexMatch, LABELS)
    close(method.thresholds(), torch.zeros(4))
    method.confident[:] = torch.tensor([0] * 12 + [1] * 6 + [-1] * 6)
    close(method.thresholds(), [0.95, 0.316667, 0, 0])
    method.confident[:] = torch.tensor([0] * 8 + [-1] * 16)
    close(method.thresholds(), [0.316667, 0, 0, 0])


def test_flexmatch_records_at_the_fixed_threshold_and_selects_at_the_flexible_one():
    method, record, all_used = make(FlexMatch, LABELS, threshold=0.6, lr=0.02), [-1] * IMAGES, []
    for batch, step, take in steps_of(method, LABELS, 20):
        labelled, weak, strong = outputs(method, batch, step)
        most = max(record.count(c) for c in range(-1, CLASSES))
        beta = [record.count(c) / most for c in range(CLASSES)]
        confidence, classes = weak.softmax(1).max(1)
        used = [
            x >= 0.6 * beta[c] / (2 - beta[c]) for x, c in zip(confidence, classes, strict=True)
        ]
        for i, x, c in zip(batch.indices[2:], confidence, classes.tolist(), strict=True):
            record[i] = c if x >= 0.6 else record[i]
        check_shared(take().terms, batch, labelled, strong, one_hot(classes), used)
        assert method.confident.tolist() == record
        all_used += used
    assert 0 < sum(all_used) < len(all_used)


def test_dashs_threshold_reaches_its_floor_at_stage_13():
    method = make(Dash, LABELS)
    method.first_threshold.fill_(1)
    total, first = 2**20 + 2048, 2048
    at = [method.threshold(Step(first + 10_240 * n + 5, total)).item() for n in (0, 12, 13)]
    assert at == pytest.approx([1.0001, 1.0001 / 1.27**12, 0.05])
    assert method.learning_rates(Step(first, total)) == [method.settings.lr]


def test_dash_starts_from_the_labelled_loss_and_tests_the_weak_view():
    shares = {"warmup_share": 0.1, "stage_share": 0.26, "gamma": 2.0, "least_threshold": 0.5}
    method, seen = make(Dash, LABELS, lr=0.01, **shares), set()
    for batch, step, take in steps_of(method, LABELS, 20):
        if step.index < 2:
            (first,) = take().terms.values()
            continue
        labelled, weak, strong = outputs(method, batch, step)
        rho = max(1.0001 * 2 ** -math.floor((step.index - 2) / 18 / 0.26) * first.item(), 0.5)
        targets = (weak / 0.5).softmax(1) if rho > 0.5 else one_hot(weak.argmax(1))
        used = [bool(ce(t, p) <= rho) for t, p in zip(targets, weak.softmax(1), strict=True)]
        check_shared(take().terms, batch, labelled, strong, targets, used)
        seen |= {(rho > 0.5, one) for one in used}
    assert len(seen) == 4


def test_softmatchs_weight():
    weights = gaussian_weights(torch.tensor([0.7, 0.95]), *torch.tensor([0.9, 0.04]), n_sigma=2)
    close(weights, [0.135335, 1])


def test_softmatch_aligns_the_weight_and_not_the_class():
    method = make(SoftMatch, LABELS, statistics_momentum=0.5, lr=0.01)
    mu, var, pbar, realigned = 1 / CLASSES, 1.0, None, 0
    for (batch, step, take), _ in zip(steps_of(method, LABELS, 100), range(10), strict=False):
        labelled, weak, strong = outputs(method, batch, step)
        p = weak.softmax(1)
        pbar = p.mean(0) if pbar is None else (pbar + p.mean(0)) / 2
        confidence, other_classes = aligned(p, [pbar]).max(1)
        mu, var = (mu + confidence.mean()) / 2, (var + confidence.var()) / 2
        weights = [1 if x >= mu else math.exp(-((x - mu) ** 2) / (2 * var / 4)) for x in confidence]
        check_shared(take().terms, batch, labelled, strong, one_hot(p.argmax(1)), weights)
        realigned += int((other_classes != p.argmax(1)).sum())
    assert realigned


def test_comatch_step_by_step():
    settings = {"threshold": 0.5, "graph_threshold": 0.35, "bank_size": 20, "warmup_share": 0.05}
    method, means, all_used = make(CoMatch, LABELS, lr=0.01, **settings), [], []
    bank = [(torch.zeros(64), torch.zeros(CLASSES))] * 20
    for batch, step, take in steps_of(method, LABELS, 36):
        labelled, weak, first, second = outputs(method, batch, step, copies=2, embed=True)
        means.append(weak[0].softmax(1).mean(0))
        q = q0 = aligned(weak[0].softmax(1), means)
        if step.index >= 2:
            embeddings, probabilities = map(torch.stack, zip(*bank, strict=True))
            q = 0.9 * q0 + 0.1 * (weak[1] @ embeddings.T / 0.2).softmax(1) @ probabilities
        bank += [*zip(labelled[1], Y[batch.indices[:2]], strict=True)]
        bank = [*bank, *zip(weak[1], q0, strict=True)][-20:]
        contrast = []
        for i in range(6):
            graph = torch.tensor([1.0 if i == j else q[i] @ q[j] for j in range(6)])
            graph[graph < 0.35] = 0
            contrast.append(ce(norm(graph), (second[1] @ first[1][i] / 0.2).softmax(0)))
        terms, used = take().terms, q.amax(1) >= 0.5
        check_shared(terms, batch, labelled[0], first[0], q, used)
        close(terms["contrastive"], mean(contrast))
        all_used += used
    assert 0 < sum(all_used) < len(all_used)


def test_simmatch_step_by_step():
    method, means = make(SimMatch, LABELS, threshold=0.5, warmup_share=0.1, lr=0.01), []
    owners = LABELS.labelled.nonzero()[:, 0].tolist()
    bank, classes, all_used = method.bank.clone(), Y[owners].argmax(1), []
    for batch, step, take in steps_of(method, LABELS, 12):
        labelled, weak, strong = outputs(method, batch, step, embed=True)
        means.append(weak[0].softmax(1).mean(0))
        q, instance = aligned(weak[0].softmax(1), means), []
        for i in range(6 if step.index >= 2 else 0):
            rw, rs = ((bank @ x[1][i] / 0.1).softmax(0) for x in (weak, strong))
            instance.append(ce(norm(rw * q[i][classes]), rs))
            q[i] = 0.9 * q[i] + 0.1 * torch.stack([rw[classes == c].sum() for c in range(CLASSES)])
        for index, embedding in zip(batch.indices[:2].tolist(), labelled[1], strict=True):
            moved = 0.7 * bank[owners.index(index)] + 0.3 * embedding
            bank[owners.index(index)] = moved / moved.norm()
        terms, used = take().terms, q.amax(1) >= 0.5
        check_shared(terms, batch, labelled[0], strong[0], q, used)
        close(terms.get("instance", 0), mean(instance or [0]))
        close(method.bank, bank)
        all_used += used
    assert 0 < sum(all_used) < len(all_used)
