"""Each of Table 2's baselines and the two-stage control, against a closed form or a slow loop."""

import copy
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_classifiers import CLASSES, IMAGES, Shallow, ce, close, make, mean, weak_labels
from torch import nn
from toys import NoBlockingCopies

from baselines import NoiseLevelResNet
from baselines.ambiguous.uniform_ce import UniformCE
from baselines.diffusion.cad import CAD, OracleCAD, binned
from baselines.diffusion.discriminator import Discriminator
from baselines.diffusion.rtdc import RTDC, standardised
from baselines.diffusion.sbdc import SBDC
from baselines.diffusion.sieve import Sieve
from baselines.diffusion.tdsm import TDSM
from baselines.diffusion.tdsm_classifier import (
    KnownTransition,
    LearnedTransition,
    transition_matrix,
)
from baselines.diffusion.two_stage import TwoStage
from baselines.noisy.ce import CE
from baselines.semi.labelled_only import LabelledOnly
from delta_core import (
    EDM,
    MLP,
    Batch,
    Batches,
    DDPMpp,
    Stage,
    Step,
    WeakLabels,
    corruptions,
    train_earlier_stages,
    train_step,
)
from delta_core.diffusion.schedules import sampling_sigmas

SHAPE, EYE = (1, 8, 8), torch.eye(CLASSES)
NOISY, TRUE = weak_labels("noisy"), torch.arange(IMAGES) % CLASSES
GIVEN = NOISY.mask.int().argmax(dim=1)
PIXELS = 2 * torch.rand(IMAGES, *SHAPE, generator=torch.Generator().manual_seed(0)) - 1
BATCH, STEP = Batch(PIXELS, NOISY, torch.arange(IMAGES)), Step(3, 10)
FLIPS = [[0, 1], [1, 2], [2, 1]]


def shaken(network):
    """The output layers start at zero, where no condition makes a difference."""
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    return network


def mlp():
    return shaken(MLP(SHAPE, CLASSES, width=8))


def unet():
    return shaken(DDPMpp(SHAPE, CLASSES, 4, (1, 1), 1))


def helper(kind, labels=NOISY, **settings):
    network = NoiseLevelResNet(SHAPE, CLASSES, 4, (1, 1), reads_labels=kind is Discriminator)
    return make(kind, labels, shaken(network), **settings)


def stage(method, steps=3):
    return Stage(method, steps, batch_size=8)


def weighted_error(denoised, image, sigma):
    return (sigma**2 + 0.25) / (0.5 * sigma) ** 2 * (denoised - image).square().mean()


def one(denoiser, noised, sigma, condition, **told):
    return denoiser(noised[None], sigma[None], condition[None, None], **told)[0, 0]


@pytest.mark.parametrize("flips", [None, FLIPS])
def test_the_known_matrix_is_that_of_the_corruption(flips):
    true = torch.arange(80_000) % CLASSES
    corrupt = corruptions.asymmetric if flips else corruptions.symmetric
    mask = corrupt(true, CLASSES, 0, *([flips] if flips else []), rate=0.3).mask.float()
    counted = torch.stack([mask[true == y].mean(dim=0) for y in range(CLASSES)])
    torch.testing.assert_close(transition_matrix(CLASSES, 0.3, flips), counted, atol=0.015, rtol=0)


@pytest.mark.parametrize("flips", [None, FLIPS])
def test_tdsms_classifier_fits_the_noisy_posterior(flips):
    method = helper(KnownTransition, noise_rate=0.4, flips=flips)
    p = method.training_logits(PIXELS, STEP).softmax(dim=1)
    wanted = mean(-(method.matrix.T @ p[i])[GIVEN[i]].log() for i in range(IMAGES))
    loss = method.losses(BATCH, STEP).terms["classification"]
    close(loss, wanted)
    weights = list(method.parameters())
    gradients = (torch.autograd.grad(x, weights) for x in (loss, wanted))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


def test_the_learned_matrix_starts_as_published_and_is_pressed_to_a_small_volume():
    method, flip = helper(LearnedTransition), 1 / (1 + math.exp(2))
    close(method.transition(), (EYE + flip * (1 - EYE)) / (1 + 3 * flip))
    log_volume = 3 * math.log((1 - flip) / (1 + 3 * flip))
    close(1e4 * method.losses(BATCH, STEP).terms["volume"], log_volume)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "not known. Use method tdsm_learned"),
        ({"matrix": [[1, 0], [0, 1]]}, "4 rows of 4 probabilities"),
        ({"matrix": [[1, 0, 0, 0], [1]]}, "4 rows of 4 probabilities"),
        ({"matrix": [[2, 0, 0, 0]] * 4}, "sum to 1"),
        ({"matrix": [[0.5, 0.5, 0, 0]] * 4}, "never gives label 2"),
    ],
)
def test_a_matrix_that_cannot_serve_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        helper(KnownTransition, **settings)


@pytest.mark.parametrize(("flips", "threshold"), [(None, 0.01), (None, 0.13), (FLIPS, 0.01)])
def test_tdsm_mixes_the_classes_above_its_threshold_and_trains_the_given_one(flips, threshold):
    classifier = helper(KnownTransition, noise_rate=0.4, flips=flips)
    settings = TDSM.Settings(skip_threshold=threshold)
    method = TDSM(mlp(), NOISY, settings, classifier=stage(classifier))
    noised, sigma = method.add_noise(PIXELS, STEP)
    p, s, errors, skipped = classifier.logits(noised, sigma).softmax(1), classifier.matrix, [], 0
    for i, z in enumerate(GIVEN):
        weights, mixture = (s[:, z] * p[i] / (s[:, z] @ p[i])).detach(), 0
        for y in range(CLASSES):
            denoised = one(method.denoiser, noised[i], sigma[i], EYE[y])
            if y == z or weights[y] > threshold:
                mixture = mixture + weights[y] * (denoised if y == z else denoised.detach())
            else:
                skipped += bool(weights[y] > 0)
        errors.append(weighted_error(mixture, PIXELS[i], sigma[i]))
    assert skipped or threshold == 0.01
    ours, trained = (
        method.losses(BATCH, STEP).terms["generative"],
        method.denoiser.network.embed_class,
    )
    close(ours, mean(errors))
    close(*(torch.autograd.grad(loss, trained.weight)[0] for loss in (ours, mean(errors))))


def test_cad_is_told_each_labels_coherence_and_is_guided_away_from_none():
    settings = OracleCAD.Settings(guidance=2.0)
    method = OracleCAD(mlp(), NOISY, settings, label_is_right=GIVEN == TRUE)
    noised, sigma = method.add_noise(PIXELS, STEP)

    def at(i, coherence):
        told = {"coherence": torch.tensor([float(coherence)])}
        return one(method.teacher, noised[i], sigma[i], EYE[GIVEN[i]], **told)

    errors = [
        weighted_error(at(i, GIVEN[i] == TRUE[i]), PIXELS[i], sigma[i]) for i in range(IMAGES)
    ]
    close(method.losses(BATCH, STEP).terms["generative"], mean(errors))
    guided, plain = (
        one(method.denoiser_for(use), noised[0], sigma[0], EYE[GIVEN[0]])
        for use in ("sampling", "classifying")
    )
    close(guided, 3 * at(0, 1) - 2 * at(0, 0))
    close(plain, at(0, 1))
    assert not torch.allclose(guided, plain, atol=1e-3)


class Recording(CE):
    def set_up(self, labels):
        self.seen = set()

    def after_step(self, batch, step, losses):
        self.seen |= set(batch.indices.tolist())


@pytest.mark.parametrize("scale", ["relative", "probability", "binned"])
def test_cads_coherence_comes_from_the_classifier_that_never_saw_the_image(scale):
    settings = CAD.Settings(folds=3, scale=scale)
    method = CAD(mlp(), NOISY, settings, classifier=stage(make(Recording, NOISY), steps=4))
    with pytest.raises(RuntimeError, match="train_earlier_stages"):
        method.predict(PIXELS)
    train_earlier_stages(method, PIXELS, NOISY)
    wanted = []
    for i in range(IMAGES):
        (unaware,) = [x for x in method.helpers.values() if i not in x.seen]
        p = unaware.predict(PIXELS[i : i + 1]).softmax(dim=1)[0].detach()
        wanted.append(p[GIVEN[i]] / (p.max() if scale == "relative" else 1))
    close(method.coherence, binned(torch.stack(wanted)) if scale == "binned" else wanted)


@given(st.permutations(range(30)))
def test_bins_are_deciles(order):
    close(binned(torch.tensor(order) ** 2 / 900), [rank // 3 / 9 for rank in order])


@pytest.mark.parametrize(("index", "beta", "lr"), [(5, 0, 0.1), (25, 1, 0.05), (60, 2, 0.01 / 3)])
def test_the_sieve(index, beta, lr):
    recipe = {"optimiser": "plain_sgd", "lr_schedule": "steps", "lr_milestones": [0.55]}
    method, step = make(Sieve, NOISY, view="plain", **recipe), Step(index, 100)
    method.kept[:10] = False
    frequencies = torch.bincount(GIVEN[10:], minlength=CLASSES) / 14
    each = -method.predict(PIXELS).log_softmax(dim=1)
    passed = [bool(each[i, z] <= each[i].mean()) for i, z in enumerate(GIVEN)]
    kept = [i for i in range(IMAGES) if passed[i] or index < 10]
    assert method.is_clean(BATCH).tolist() == passed != [True] * IMAGES
    losses = train_step(method, method.optimisers(), BATCH, step)
    wanted = mean(each[i, GIVEN[i]] - beta * frequencies @ each[i] for i in kept)
    close(losses.terms["classification"], wanted)
    assert method.kept.any(dim=1).nonzero()[:, 0].tolist() == kept
    assert method.learning_rates(step) == [pytest.approx(lr)]
    assert method.optimisers()[0].defaults["momentum"] == 0


@pytest.mark.parametrize(("clean_share", "positives"), [(0.8, 0.5), (0.3, 0.3)])
def test_the_discriminator_shuffles_until_half_of_the_pairs_are_clean(clean_share, positives):
    labels = WeakLabels.noisy(torch.arange(10_000) % CLASSES, CLASSES)
    method = helper(Discriminator, labels)
    method.clean[int(10_000 * clean_share) :] = False
    shown, targets = method.shuffled(Batch(torch.zeros(1), labels, torch.arange(10_000)), STEP)
    assert targets.float().mean() == pytest.approx(positives, abs=0.015)
    assert torch.equal((shown != labels.mask).any(dim=1), method.clean & ~targets)


def test_the_discriminator_mixes_images_labels_and_targets_alike():
    method = helper(Discriminator)
    method.clean.copy_(GIVEN == TRUE)
    (blend,) = method.mixed(STEP, torch.eye(IMAGES))
    assert torch.equal(blend[12:], torch.eye(IMAGES)[12:])
    assert blend.diagonal()[:12].min() < 0.5
    labels, clean = method.shuffled(BATCH, STEP)
    images = torch.tensordot(blend, PIXELS, dims=1)
    d = method.training_logits(images, STEP, blend @ labels)[:, 0].sigmoid()
    pairs = zip(blend @ clean.float(), d, strict=True)
    wanted = mean(ce(torch.stack([t, 1 - t]), torch.stack([p, 1 - p])) for t, p in pairs) / 2
    close(method.losses(BATCH, STEP).terms["discrimination"], wanted)


class Linear(nn.Module):
    """Log odds whose gradient is known: the label's own direction."""

    def __init__(self):
        super().__init__()
        self.directions = nn.Parameter(0.1 * torch.randn(CLASSES, 64))

    def forward(self, scaled, c_noise, labels):
        return (labels @ self.directions * scaled.flatten(1)).sum(dim=1, keepdim=True)


def sbdc(network=None, discriminator=None):
    stages = {"sieve": make(Sieve, NOISY), "discriminator": discriminator or helper(Discriminator)}
    return SBDC(network or mlp(), NOISY, **{name: stage(x) for name, x in stages.items()})


def test_sbdc_corrects_8_of_the_samplers_18_levels_by_the_log_odds():
    method, corrected = sbdc(discriminator=make(Discriminator, NOISY, Linear())), 0
    train_earlier_stages(method, PIXELS, NOISY)
    assert torch.equal(method.discriminator.clean, method.helpers["sieve"].is_clean(BATCH))
    assert not method.discriminator.clean.all()
    direction = method.discriminator.network.directions[2].view(SHAPE)
    for sigma in sampling_sigmas(18)[:-1].float():
        ours, plain = (
            one(method.denoiser_for(use), PIXELS[0], sigma, EYE[2])
            for use in ("sampling", "classifying")
        )
        gradient = direction / (sigma**2 + 0.25).sqrt() * (1.5 <= sigma <= 50)
        close(ours, plain + 0.9 * sigma**2 / (1 + sigma**2).sqrt() * gradient)
        corrected += not torch.equal(ours, plain)
    assert corrected == 8


def test_rtdcs_code_for_ten_classes():
    close(standardised(torch.eye(10)[0]), [2.84605] + [-0.316228] * 9)


def z(v):
    return 10 / CLASSES * (v - v.mean()) / v.std()


@pytest.mark.parametrize("network", [mlp, unet])
def test_rtdcs_first_phase(network):
    method = RTDC(network(), NOISY).eval()
    before = method.pseudo[1:].normal_().clone()
    noised, sigma = method.add_noise(PIXELS, STEP)
    etas = 0.5 * torch.randn(IMAGES, CLASSES, generator=STEP.generator("condition noise"))
    errors, label_errors, guesses = [], [], []
    for i, (s, eta) in enumerate(zip(sigma, etas, strict=True)):
        size = (s**2 + 0.25).sqrt()
        condition = (eta + s * z(EYE[method.pseudo[i].argmax()])) / size
        inputs = noised[i][None] / size, s[None].log() / 4, condition[None, None]
        head = method.head(*method.denoiser.network.with_features(*inputs)[1:])[0]
        guesses.append(z(s * eta / 0.25 - head * size / 0.5))
        errors.append(weighted_error(one(method.denoiser, noised[i], s, condition), PIXELS[i], s))
        label_errors.append(0.25 / size**2 * (guesses[-1] - z(EYE[GIVEN[i]])).square().mean())
    terms = train_step(method, method.optimisers(), BATCH, STEP).terms
    close(terms["generative"], mean(errors))
    close(terms["label"], mean(label_errors))
    close(method.pseudo[1:], 0.9 * before + 0.1 * torch.stack(guesses)[1:])


def test_rtdcs_second_phase_keeps_its_conditions_and_ignores_the_labels():
    method, step = RTDC(mlp(), NOISY), Step(5, 10)
    before = method.pseudo.normal_().clone()
    noised, sigma = method.add_noise(PIXELS, step)
    denoised = [
        one(method.denoiser, noised[i], sigma[i], z(EYE[before[i].argmax()])) for i in range(IMAGES)
    ]
    sampled = one(method.denoiser_for("sampling"), noised[0], sigma[0], EYE[before[0].argmax()])
    close(sampled, denoised[0])
    (loss,) = train_step(method, method.optimisers(), BATCH, step).terms.values()
    close(loss, mean(map(weighted_error, denoised, PIXELS, sigma)))
    assert torch.equal(method.pseudo, before)


@pytest.mark.parametrize(
    ("kind", "classifier"), [("noisy", CE), ("ambiguous", UniformCE), ("semi", LabelledOnly)]
)
def test_two_stage_is_edm_on_the_likeliest_class_that_each_label_allows(kind, classifier):
    labels, network = weak_labels(kind), mlp()
    first = make(classifier, labels, Shallow())
    method = TwoStage(copy.deepcopy(network), labels, classifier=stage(first))
    train_earlier_stages(method, PIXELS, labels)
    logits, best = first.predict(PIXELS), []
    for i in range(IMAGES):
        allowed = [c for c in range(CLASSES) if kind == "noisy" or labels.mask[i, c]]
        best.append(max(allowed, key=lambda c, i=i: logits[i, c]))
    relabelled = WeakLabels.clean(torch.tensor(best), CLASSES)
    ours = method.losses(replace(BATCH, labels=labels), STEP)
    theirs = EDM(network, relabelled).losses(replace(BATCH, labels=relabelled), STEP)
    assert ours.terms == theirs.terms


def on_a_unet(name):
    settings = {"augment": 0.5}
    if name == "tdsm":
        classifier = stage(helper(LearnedTransition, **settings))
        return TDSM(unet(), NOISY, TDSM.Settings(**settings), classifier=classifier)
    if name == "cad":
        return CAD(unet(), NOISY, CAD.Settings(**settings), classifier=stage(make(CE, NOISY)))
    return RTDC(unet(), NOISY, RTDC.Settings(**settings)) if name == "rtdc" else sbdc(unet())


@pytest.mark.parametrize("name", ["tdsm", "cad", "rtdc", "sbdc"])
def test_a_batch_in_parts_gives_the_whole_ones_gradient_and_leaves_the_helpers_alone(name):
    method = on_a_unet(name)
    train_earlier_stages(method, PIXELS, NOISY)
    before, gradients = copy.deepcopy(method.state_dict()), []
    for micro_batch in (None, 7):
        twin = copy.deepcopy(method).train()
        train_step(twin, twin.optimisers(), BATCH, STEP, micro_batch=micro_batch)
        gradients.append(torch.cat([x.grad.flatten() for x in twin.denoiser.parameters()]))
    close(*gradients)
    helpers = {key: x for key, x in twin.state_dict().items() if key.startswith("helpers.")}
    assert helpers or name == "rtdc"
    assert all(torch.equal(x, before[key]) for key, x in helpers.items())


ON_A_DEVICE = {
    **{name: lambda name=name: on_a_unet(name) for name in ("cad", "rtdc", "sbdc")},
    "known": lambda: helper(KnownTransition, noise_rate=0.4, augment=0.5),
    "learned": lambda: helper(LearnedTransition),
    "discriminator": lambda: helper(Discriminator, augment=0.5),
    "sieve": lambda: make(Sieve, NOISY),
}


@pytest.mark.parametrize("name", ON_A_DEVICE)
def test_a_step_reads_no_value_back_from_its_device(name):
    """TDSM's own step does, to learn which classes it may skip."""
    method, batches = ON_A_DEVICE[name]().to("meta"), Batches(PIXELS, NOISY, 4)
    batches.images, batches.labels = PIXELS.to("meta"), NOISY.to("meta")
    optimiser = torch.optim.SGD(method.optimisers()[0].param_groups[0]["params"])
    with NoBlockingCopies():
        losses = train_step(method, [optimiser], batches.at(0), STEP, check_finite=False)
    assert {term.device.type for term in losses.terms.values()} == {"meta"}


@pytest.mark.parametrize("name", [*ON_A_DEVICE, "tdsm"])
def test_losses_and_notes_stay_in_float32_under_mixed_precision(name):
    method = on_a_unet(name) if name == "tdsm" else ON_A_DEVICE[name]()
    losses = train_step(method, method.optimisers(), BATCH[:4], STEP, autocast=torch.bfloat16)
    values = [*losses.terms.values(), *losses.notes.values()]
    assert {x.dtype for x in values if x.is_floating_point()} == {torch.float32}
