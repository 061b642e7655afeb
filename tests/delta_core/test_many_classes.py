"""DELTA-fast on a shortlist of classes."""

import pytest
import torch
from helpers import cell_and_site
from torch.utils.flop_counter import FlopCounterMode

from delta_core import (
    MLP,
    Batches,
    DeltaFast,
    DeltaFastSettings,
    Inference,
    Step,
    WeakLabels,
    corruptions,
    train_step,
)
from delta_core.methods.shortlist import ClassMeans


def clouds(classes, count):
    torch.manual_seed(0)
    true = torch.arange(count) % classes
    return 0.45 * torch.randn(classes, 1, 1, 32)[true] + 0.2 * torch.randn(count, 1, 1, 32), true


def started(latents, labels, shortlist=6):
    network = MLP((1, 1, 32), labels.num_classes, 64, 1, 1, head_width=32)
    method = DeltaFast(network, labels, DeltaFastSettings(shortlist=shortlist, lr=0.005))
    batches = Batches(latents, labels, 128)
    method.fit_inputs(batches.everything(), labels, 0)
    return method, batches


def test_it_corrects_noisy_labels_and_finds_their_rate():
    latents, true = clouds(120, 2400)
    method, batches = started(latents, corruptions.symmetric(true, 120, seed=0, rate=0.3))
    optimisers = method.optimisers()
    for index in range(400):
        train_step(method, optimisers, batches.at(index), Step(index, 400))
    predicted = method.predict(latents[:120], Inference(noise_levels=2)).argmax(dim=1)
    assert (predicted == true[:120]).float().mean() > 0.9
    assert float(method.transition.diagonal) == pytest.approx(0.7, abs=0.1)


def test_a_step_multiplies_hardly_more_for_a_hundred_times_the_classes():
    def flop(classes):
        latents, true = clouds(classes, 2000)
        method, batches = started(latents, WeakLabels.noisy(true, classes))
        with FlopCounterMode(display=False) as counter:
            train_step(method, method.optimisers(), batches.at(0), Step(0, 1))
        return counter.get_total_flops()

    assert flop(1000) < 1.5 * flop(10)


def test_a_shortlist_holds_a_small_set_whole_and_some_rivals_of_a_large_one():
    latents, true = clouds(50, 500)
    mask = WeakLabels.clean(true, 50).mask | (torch.rand(500, 50) < 0.02)
    mask[0, :25], mask[1] = True, True
    batches = Batches(latents, labels := WeakLabels.candidates(mask))
    chosen = ClassMeans(batches.everything()).shortlist(latents, labels, 12).classes
    held, sizes = mask.gather(1, chosen).sum(dim=1), mask.sum(dim=1)
    assert (chosen == true[:, None]).any(dim=1).all()
    assert torch.equal(held[sizes <= 6], sizes[sizes <= 6])
    assert 6 <= held[0] < 12 == held[1]


def test_a_resumed_run_keeps_its_embedding():
    latents, true = clouds(20, 200)
    method, batches = started(latents, labels := WeakLabels.noisy(true, 20))
    train_step(method, method.optimisers(), batches.at(0), Step(0, 1))
    resumed = DeltaFast(MLP((1, 1, 32), 20, 64, 1, 1, head_width=32), labels, method.settings)
    resumed.load_state_dict(method.state_dict())
    resumed.fit_inputs(batches.everything(), labels, 0)
    torch.testing.assert_close(resumed.state_dict(), method.state_dict(), atol=0, rtol=0)


def test_only_more_than_a_hundred_classes_get_a_shortlist_by_default(tmp_path):
    def shortlist(classes):
        (file := tmp_path / f"dataset/d{classes}.yaml").parent.mkdir(exist_ok=True)
        size = f"{{channels: 1, classes: {classes}, train_images: 999, test_images: 9}}"
        file.write_text(f"_target_: a.b\n_size_: {size}\n")
        typed = [f"dataset=d{classes}", "annotation=sym40", "method=delta_fast"]
        return cell_and_site("--config-dir", str(tmp_path), *typed)[0].method.arguments["shortlist"]

    assert (shortlist(100), shortlist(101)) == (None, 12)
