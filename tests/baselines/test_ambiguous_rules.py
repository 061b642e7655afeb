"""What sets each method for candidate sets apart, against a worked value or a slow loop."""

import copy
import math

import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_classifiers import (
    CLASSES,
    SET,
    Constant,
    P,
    candidates,
    ce,
    close,
    make,
    mean,
    norm,
    one_hot,
    one_image,
    steps_of,
    weak_labels,
)

from baselines.ambiguous.crdpll import CRDPLL
from baselines.ambiguous.dirk import Dirk, rectified
from baselines.ambiguous.idgp import IDGP, inverse_odds_weights
from baselines.ambiguous.pico import PiCO
from baselines.ambiguous.proden import Proden
from baselines.ambiguous.uniform_ce import UniformCE
from delta_core import Step, train_step

LABELS = weak_labels("ambiguous")
S = LABELS.mask.float()
BATCH = one_image(candidates())


def kl(target, p):
    return sum(t * (t / x).log() for t, x in zip(target, p, strict=True) if t > 0)


def bce(target, g):
    return ce(target, g) + ce(1 - target, 1 - g)


def test_the_control_never_changes_its_uniform_target():
    method = make(UniformCE, candidates(), Constant(P), lr=1e-9)
    for index in range(2):
        losses = train_step(method, method.optimisers(), BATCH, Step(index, 2))
        close(losses.terms["classification"], 1.956012)


def test_proden_uses_the_last_visits_weights():
    method = make(Proden, candidates(), Constant(P), lr=1e-9)
    first = train_step(method, method.optimisers(), BATCH, Step(0, 2))
    close(first.terms["classification"], 1.956012)
    close(method.weights, [[0, 2 / 3, 0, 1 / 3]])
    second = method.losses(BATCH, Step(1, 2)).terms["classification"]
    close(second, -(2 * math.log(0.2) + math.log(0.1)) / 3)


def test_proden_gets_back_a_candidate_whose_weight_underflowed():
    method = make(Proden, candidates(), Constant(P), lr=1e-9)
    method.weights[0] = one_hot(1)
    train_step(method, method.optimisers(), BATCH, Step(0, 2))
    close(method.weights[0, 3], 1 / 3)


def test_idgps_odds_are_inverted_at_the_likeliest_candidate():
    g = torch.tensor([[0.1, 0.8, 0.3, 0.4]])
    close(inverse_odds_weights(g.logit(), SET, torch.tensor([1])), [[0, 0.727273, 0, 0.272727]])


def test_idgp_through_both_warmups_and_the_main_phase():
    weights = {"alpha": 2.0, "beta": 0.7, "gamma": 0.3, "theta": 0.5}
    shares = {"warmup_share": 0.2, "ramp_share": 0.4}
    method = make(
        IDGP,
        LABELS,
        strong_copies=2,
        f_temperature=2.0,
        g_temperature=3.0,
        lr=0.01,
        **weights,
        **shares,
    )
    d, b = LABELS.uniform(), S.clone()
    for batch, step, take in steps_of(method, LABELS, 10):
        views = [method.weak(batch.images, step), *method.strong(batch.images, step, 2).chunk(2)]
        r, wanted, new = min(1, (step.index - 4) / 4), {"f": 0, "g": 0}, []
        for number, images in enumerate(views):
            for i, image in zip(batch.indices, images.split(1), strict=True):
                zf, zg = method.network(image)[0].detach(), method.joining(image)[0].detach()
                f, g, k = (zf / 2).softmax(0), (zg / 3).sigmoid(), d[i].argmax()
                odds = (1 - g) / g
                odds[k] = 1 / odds[k]
                lf, lg = ce(d[i], f), bce(b[i], g)
                if step.index >= 4:
                    lf = 2 * lf + 0.7 * ce(norm(S[i] * odds), f) + r * kl(d[i], zf.softmax(0))
                    lg = 0.5 * lg + 0.3 * (bce(S[i], g) + ce(norm(S[i] * f), 1 - g))
                    lg += r * kl(b[i], zg.sigmoid())
                wanted = {"f": wanted["f"] + lf / 8, "g": wanted["g"] + lg / 8}
                new += [] if number else [(i, norm(S[i] * f), S[i] * g)]
        trained = "f" if step.index < 2 else "g" if step.index < 4 else "fg"
        for i, new_d, new_b in new:
            d[i], b[i] = new_d if "f" in trained else d[i], new_b if "g" in trained else b[i]
        terms = take().terms
        assert set(terms) == set(trained)
        for name in trained:
            close(terms[name], wanted[name])
        close(method.d, d)
        close(method.b, b)


def test_pico_step_by_step():
    method = make(PiCO, LABELS, queue_size=20, warmup_share=0.02, prototype_momentum=0.8, lr=0.01)
    w, mu, key_network = LABELS.uniform(), torch.zeros(CLASSES, 128), copy.deepcopy(method.network)
    queue = [(key, -1) for key in method.queue.clone()]
    for (batch, step, take), _ in zip(steps_of(method, LABELS, 100), range(8), strict=False):
        with torch.no_grad():
            logits, q = method.network(method.weak(batch.images, step), embed=True)
            k = key_network(method.strong(batch.images, step), embed=True)[1]
        sets = [S[i].nonzero()[:, 0].tolist() for i in batch.indices]
        c = [max(sets[n], key=lambda j: logits[n, j]) for n in range(8)]
        m = [max(sets[n], key=lambda j: q[n] @ mu[j]) for n in range(8)]
        contrast = []
        for n, i in enumerate(batch.indices):
            if step.index < 2:
                pool = [(k[n], c[n]), *[(key, -1) for key, _ in queue]]
            else:
                pool = [*zip(q, c, strict=True), *zip(k, c, strict=True), *queue]
                del pool[n]
                phi = 0.95 - 0.15 * (step.index - 2) / 100
                w[i] = phi * w[i] + (1 - phi) * one_hot(m[n])
            near = torch.stack([q[n] @ other / 0.07 for other, _ in pool]).log_softmax(0)
            contrast.append(-mean(x for x, (_, of) in zip(near, pool, strict=True) if of == c[n]))
        for n in range(8):
            mu[c[n]] = 0.8 * mu[c[n]] + 0.2 * q[n]
        mu = torch.nn.functional.normalize(mu)
        queue = [*queue, *zip(k, c, strict=True)][-20:]

        terms = take().terms
        close(terms["classification"], mean(map(ce, w[batch.indices], logits.softmax(1))))
        close(terms["contrastive"], 0.5 * mean(contrast))
        close(method.weights, w)
        close(method.prototypes, mu)
        for kept, live in zip(key_network.parameters(), method.network.parameters(), strict=True):
            kept.data = 0.8 * kept + 0.2 * live.data  # a memory of 5% of 100 steps


def test_crdplls_first_step_only_pushes_the_non_candidates_down():
    terms = make(CRDPLL, candidates(), Constant(P)).losses(BATCH, Step(0, 2)).terms
    close(terms["non_candidates"], 0.916291)
    close(terms["consistency"], 0)


def test_crdpll_sums_three_divergences_and_takes_the_geometric_mean():
    method, w = make(CRDPLL, LABELS, lr=0.01), LABELS.uniform()
    for batch, step, take in steps_of(method, LABELS, 8):
        views = [method.weak(batch.images, step), *method.strong(batch.images, step, 2).chunk(2)]
        assert not torch.equal(views[1], views[2])
        p = torch.stack([method.network(images).softmax(1).detach() for images in views], dim=1)
        sums, pushed = [], []
        for i, three in zip(batch.indices, p, strict=True):
            sums.append(sum(kl(w[i], one) for one in three))
            pushed.append(ce(1 - S[i], 1 + 1e-7 - three[0]))
            w[i] = norm(S[i] * three.prod(dim=0) ** (1 / 3))
        terms = take().terms
        close(terms["consistency"], min(1, step.index / 4) * mean(sums))
        close(terms["non_candidates"], mean(pushed))
        close(method.weights, w)


def test_dirks_rectified_target():
    close(rectified(P.log(), SET), [[0.087719, 0.584795, 0.035088, 0.292398]])
    close(rectified(P.log(), torch.ones_like(SET)), P)


@given(st.lists(st.tuples(st.floats(-200, 200), st.booleans()), min_size=2, max_size=8))
def test_no_non_candidate_outweighs_a_candidate_in_dirks_target(classes):
    logits, mask = (torch.tensor([column]) for column in zip(*classes, strict=True))
    mask[0, 0] = True
    target = rectified(logits.float(), mask)
    close(target.sum(), 1)
    assert (target[~mask] <= target[mask].min() + 1e-6).all()


def test_dirks_teacher_starts_apart_sees_the_students_view_and_follows_slowly():
    method = make(Dirk, LABELS)
    batch, step, take = next(steps_of(method, LABELS, 10_000))
    before, images = method.teacher.body.weight.clone(), method.weak(batch.images, step)
    assert not torch.equal(before, method.network.body.weight)
    target = rectified(method.teacher(images), batch.labels.mask)
    wanted = mean(map(ce, target, method.network(images).softmax(1)))
    close(take().terms["distillation"], wanted)
    close(method.teacher.body.weight, 0.99 * before + 0.01 * method.network.body.weight)
