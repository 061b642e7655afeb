"""Several ranks compute what one would."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import FEW, TESTS, read_json
from in_ranks import in_ranks

from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageArray
from benchmark.diagnostics.method_checks import small_cells
from benchmark.evaluation.inference import Predictor, Shards
from benchmark.launch.run_cell import run_cell
from benchmark.runs.progress import read_log
from benchmark.support import ranks
from benchmark.training.checkpoints import Checkpoint, newest_first
from delta_core import (
    Batches,
    DataParallel,
    DDPMpp,
    DeltaFast,
    DeltaFastSettings,
    Step,
    WeakLabels,
    train_step,
)

CATALOGUE = Catalogue(TESTS / "configs")
DIFFUSION = [
    name
    for name in Catalogue().names("method")
    if CATALOGUE.load("method", name).get("family") == "diffusion"
]


def final_state(result_path):
    return Checkpoint.read(newest_first(result_path.parent)[0]).weights


@pytest.mark.parametrize("method", DIFFUSION)
def test_two_ranks_end_where_one_does(method, plan, tmp_path, no_label_review):
    """An odd batch, so that the ranks' shares differ. The state has the per-image buffers too."""
    cells = small_cells(CATALOGUE, method, FEW | {"batch_size": 9})
    cell = cells.get("noisy", cells.get("clean"))
    site = replace(plan("precision=float32", "tensorboard=false")[1], checkpoint_seconds=999)
    shared = replace(site, results_dir=tmp_path / "two", world_size=2)
    one = run_cell(cell, site)  # It comes first, so that the ranks inherit what it has loaded.
    two, same = in_ranks(2, lambda: run_cell(cell, shared))
    assert two == same
    assert two.parent.name == one.parent.name
    # Adam magnifies the rounding of a gradient near zero. One of its steps here is 2e-3.
    torch.testing.assert_close(final_state(two), final_state(one), rtol=0, atol=1e-4)
    ours, theirs = read_json(two), read_json(one)
    assert (ours["world_size"], theirs["world_size"]) == (2, 1)
    assert ours["metrics"] == pytest.approx(theirs["metrics"], rel=1e-2)
    losses = [[x["loss"] for x in read_log(path.with_name("log.jsonl"))] for path in (two, one)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_three_ranks_with_micro_batches_keep_one_state_and_one_ranks_gradient():
    def stepped(shared):
        torch.manual_seed(0)
        labels = WeakLabels.noisy(torch.arange(40) % 4, 4)
        network = DDPMpp((3, 8, 8), 4, 8, (1, 2), 1, (4,), dropout=0.2, head_width=8)
        method = DeltaFast(network, labels, DeltaFastSettings(augment=0.5)).train()
        for weights in network.parameters():  # many start near zero, and would hide the rest
            weights.data += 0.05 * torch.randn_like(weights)
        batches, optimisers = Batches(torch.rand(40, 3, 8, 8), labels, 10), method.optimisers()
        options = {"parallel": DataParallel(method, optimisers), "micro_batch": 2} if shared else {}
        train_step(method, optimisers, batches.at(0), Step(0, 3), **options)
        gradients = [x.grad.clone() for x in network.parameters()]
        for index in (1, 2):
            train_step(method, optimisers, batches.at(index), Step(index, 3), **options)
        return gradients, method.state_dict()

    found = in_ranks(3, lambda: stepped(shared=True))
    for theirs in found[1:]:
        torch.testing.assert_close(theirs, found[0], rtol=0, atol=0)
    torch.testing.assert_close(found[0][0], stepped(shared=False)[0], rtol=1e-3, atol=1e-5)


def test_each_row_is_computed_once_in_the_chunks_of_one_rank(tmp_path):
    shards = Shards(tmp_path, "weights", every_seconds=0)
    shards.save("sampling", 0, torch.arange(4))
    predictor = Predictor(None, (1, 8, 8), 4, torch.device("cpu"), lambda *_: None, shards)

    def computed():
        chunks = []

        def rows(some):
            chunks.append((some.start, some.stop))
            return torch.arange(some.start, some.stop)

        return predictor.in_chunks("sampling", rows, 15, 4).tolist(), chunks

    everything = list(range(15))
    assert in_ranks(2, computed) == [(everything, [(4, 8), (12, 15)]), (everything, [(8, 12)])]
    assert torch.cat(shards.load("sampling")).tolist() == everything


def test_ranks_share_the_encoding_and_one_rank_finds_it_cached(tmp_path):
    class Encoder:
        name, key, side, seen = "sums", "sums", 2, 0

        def __call__(self, images):
            self.seen += len(images)
            return images.flatten(1).float()

    pixels = np.arange(20 * 4, dtype=np.uint8).reshape(20, 1, 2, 2)

    def encoded():
        features = FeatureCache(tmp_path, torch.device("cpu"))(one := Encoder(), ImageArray(pixels))
        return one.seen, features.tolist()

    wanted = pixels.reshape(20, 4).tolist()
    assert in_ranks(2, encoded) == [(12, wanted), (8, wanted)]
    assert encoded() == (0, wanted)


def test_one_ranks_wish_to_stop_reaches_all():
    assert in_ranks(2, lambda: [ranks.anyone(ranks.rank() == n) for n in (0, 1, 2)]) == 2 * [
        [True, True, False]
    ]
