"""Each method's whole loss against one written out an image and a class at a time."""

import math

import pytest
import torch

from delta_core import (
    EDM,
    MLP,
    Batch,
    Delta,
    DeltaSettings,
    DiffusionSettings,
    DivergedError,
    Inference,
    Losses,
    Naive,
    Step,
    Vanilla,
    VanillaSettings,
    WeakLabels,
    train_step,
)
from delta_core.diffusion.classifier import classify
from delta_core.diffusion.schedules import classifier_sigmas
from delta_core.labels.posteriors import elr_clamp

# A noisy label, a candidate set, a missing label and a clean one.
LABELS = WeakLabels(
    torch.tensor([[0, 1, 0], [1, 0, 1], [1, 1, 1], [0, 0, 1]]).bool(),
    torch.tensor([False, True, True, True]),
)
BATCH = Batch(torch.linspace(-1, 1, 16).reshape(4, 1, 2, 2), LABELS, torch.arange(4))
PRIOR = [0.5, 0.3, 0.2]
COMMON = {"kappa": 20.0, "cls_weight": 0.3, "class_prior": PRIOR}
ELR = {"elr_strength": 2.0, "elr_cls_scale": 0.5, "elr_warmup_share": 0.2}


def make(method_class, settings=None):
    method = method_class(MLP((1, 2, 2), 3, width=8), LABELS, settings)
    for parameter in method.parameters():  # the teacher's too, and differently
        torch.nn.init.normal_(parameter, std=0.3)
    return method


def slow_terms(method, step):
    s, (noised, sigma) = method.settings, method.add_noise(BATCH.images, step)
    generative = classification = 0
    for i, x in enumerate(BATCH.images):

        def denoise(net, condition, i=i):
            return net(noised[i : i + 1], sigma[i : i + 1], condition[None, None])[0, 0]

        size = math.sqrt(4 / 196) if s.weighted_logits else 1
        w = size * (1 / sigma[i] ** 2 + 4) / (math.exp(2.4) + 4) if s.weighted_logits else 1

        def probabilities(net, x=x, w=w):
            errors = [((denoise(net, y) - x) ** 2).mean() for y in torch.eye(3)]
            return (torch.tensor(PRIOR).log() - s.kappa * w * torch.stack(errors)).softmax(0)

        f, teacher = probabilities(method.denoiser), probabilities(method.teacher)
        mask, weight = LABELS.mask[i].float(), s.cls_weight
        if LABELS.trusted[i]:
            target = mix = mask * teacher / (mask @ teacher)
        elif s.posterior == "transition":
            likelihood = 0.1 + 0.7 * mask
            target = mix = likelihood * teacher / (likelihood @ teacher)
        else:
            target = (mask - 2 * f * (f @ teacher - teacher) / (1 - f @ teacher)).detach()
            mix, weight = target.relu() / target.relu().sum(), weight * 0.5
            if getattr(s, "elr_weights", None) == "teacher":
                mix = teacher
            if step.index < 2:
                mix, weight = mask, 0
        if isinstance(method, Delta):
            output = sum(mix[y] * denoise(method.denoiser, torch.eye(3)[y]) for y in range(3))
        else:
            output = denoise(method.denoiser, mask / mask.sum())
        generative += (1 / sigma[i] ** 2 + 4) * ((output - x) ** 2).mean() / 4
        target = torch.where((target < 0) & (f < 1e-4), 0, target)
        classification += -weight / size * (target * f.log()).sum() / 4
    return {"generative": generative, "classification": classification}


@pytest.mark.parametrize("index", [1, 5])
@pytest.mark.parametrize(
    ("method_class", "settings"),
    [
        (Delta, DeltaSettings(**COMMON, **ELR, elr_weights="target")),
        (Delta, DeltaSettings(**COMMON, **ELR, elr_weights="teacher")),
        (Delta, DeltaSettings(**COMMON, **ELR, posterior="transition")),
        (Delta, DeltaSettings(**COMMON, **ELR, weighted_logits=True)),
        (Vanilla, VanillaSettings(**COMMON, **ELR)),
        (Vanilla, VanillaSettings(**COMMON, **ELR, weighted_logits=True)),
        (Vanilla, VanillaSettings(**COMMON, **ELR, posterior="transition")),
    ],
)
def test_loss_and_gradient_against_a_loop(method_class, settings, index):
    method, step = make(method_class, settings), Step(index, 10)
    fast, slow = method.losses(BATCH, step).terms, slow_terms(method, step)
    weights = method.denoiser.network.embed_class.weight
    for name in ("generative", "classification"):
        assert fast[name].item() == pytest.approx(slow[name].item(), rel=1e-4)
        got, wanted = (
            torch.autograd.grad(terms[name], weights, retain_graph=True)[0]
            for terms in (fast, slow)
        )
        assert torch.allclose(got, wanted, rtol=1e-3, atol=1e-5)


def test_naive_is_vanillas_generative_term():
    vanilla, naive = make(Vanilla), make(Naive)
    naive.load_state_dict(vanilla.state_dict())
    ours, theirs = (method.losses(BATCH, Step(3, 10)).terms for method in (naive, vanilla))
    assert list(ours) == ["generative"]
    assert ours["generative"].item() == pytest.approx(theirs["generative"].item(), rel=1e-5)


def test_eq_13_pulls_on_unlabelled_rows_only_while_teacher_and_model_differ():
    method, row = make(Delta), slice(2, 3)
    batch = Batch(BATCH.images[row], LABELS[row], BATCH.indices[row])

    def pull():
        term = method.losses(batch, Step(5, 10)).terms["classification"]
        return torch.autograd.grad(term, method.denoiser.network.head.weight)[0].abs().max()

    assert pull() > 1e-3
    method.teacher.load_state_dict(method.denoiser.state_dict())
    assert pull() < 1e-5


def test_only_noisy_rows_teach_the_transition_matrix():
    method = make(Delta, DeltaSettings(posterior="transition"))
    before = method.transition.counts.clone()
    train_step(method, method.optimisers(), BATCH, Step(0, 10))
    added = method.transition.counts - 0.99 * before
    assert added.sum(0).tolist() == pytest.approx([0, 1, 0], abs=1e-4)


def test_the_teacher_alone_predicts_and_samples():
    method = make(Delta)

    def outputs():
        return method.predict(BATCH.images), method.sample(torch.arange(4) % 3, BATCH.images)

    before = outputs()
    for network, matters in [(method.denoiser, False), (method.teacher, True)]:
        torch.nn.init.normal_(network.network.head.weight)
        assert [not torch.equal(*pair) for pair in zip(outputs(), before, strict=True)] == [
            matters
        ] * 2


def test_the_class_prior_shifts_predictions():
    plain, skewed = make(Delta), make(Delta, DeltaSettings(class_prior=[5, 3, 2]))
    skewed.teacher.load_state_dict(plain.teacher.state_dict())
    shift = skewed.predict(BATCH.images) - plain.predict(BATCH.images)
    assert torch.allclose(shift, (3 * torch.tensor(PRIOR)).log().expand(4, 3), atol=1e-3)


def test_the_class_prior_is_estimated_from_sets_and_single_labels_but_not_from_blanks():
    rows = [[1, 0, 0]] * 300 + [[0, 1, 0]] * 100 + [[1, 1, 0]] * 400 + [[0, 0, 1]] * 200
    labels = WeakLabels.candidates(torch.tensor(rows + [[1, 1, 1]] * 5000).bool())
    method = Delta(MLP((1, 2, 2), 3, width=8), labels, DeltaSettings(class_prior="labels"))
    assert method.log_prior.exp().tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.005)


def test_the_papers_levels_are_not_weighted_by_their_density_again():
    method = make(Delta, DeltaSettings(weighted_logits=True, kappa=3.0))
    sigmas = classifier_sigmas(4)
    model = method.teacher, BATCH.images, 3, sigmas, 3.0 * math.sqrt(4 / 196)
    alone = torch.stack([classify(*model, weights=one) for one in torch.eye(4)])
    expected = alone.mean(dim=0) + method.log_prior
    torch.testing.assert_close(method.predict(BATCH.images, Inference(noise_levels=4)), expected)


def test_the_clamp_ends_the_push_on_a_class_that_has_lost():
    logits = torch.tensor([[0.0, -3.0, -12.0, -12.0]], requires_grad=True)
    target = torch.tensor([[1.5, -0.4, -0.3, 0.2]])
    assert elr_clamp(target, logits)[0].tolist() == pytest.approx([1.5, -0.4, 0, 0.2])


def test_the_teacher_never_uses_dropout():
    method = Delta(MLP((1, 2, 2), 3, dropout=0.5), LABELS).train()
    assert method.denoiser.training
    assert not any(module.training for module in method.teacher.modules())


def test_the_learning_rate_ramps_holds_and_decays():
    method = make(Naive, DiffusionSettings(lr=1.0, lr_decay_share=0.5))
    rates = [method.learning_rates(Step(index, 100))[0] for index in (0, 4, 50, 75, 99)]
    assert rates == pytest.approx([0.2, 1, 1, 0.5, 0.02])


def test_a_negative_loss_trains_and_nan_changes_no_weight():
    method = make(Naive)
    weight = method.denoiser.network.stem.weight
    for offset, moves in [(-1e3, True), (math.nan, False)]:
        method.losses = lambda *_, offset=offset: Losses({"term": weight.sum() + offset})
        before = weight.clone()
        if moves:
            train_step(method, method.optimisers(), BATCH, Step(0, 1))
        else:
            with pytest.raises(DivergedError, match="not finite at step 1"):
                train_step(method, method.optimisers(), BATCH, Step(0, 1))
        assert torch.equal(weight, before) != moves


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make(EDM), "cannot train on ambiguous or noisy labels"),
        (lambda: DeltaSettings(posterior="bayes"), "elr or transition"),
        (lambda: DeltaSettings(kappa=0), "kappa must be positive"),
        (lambda: make(Delta, DeltaSettings(class_prior=[1, 2])), "3 positive numbers"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
