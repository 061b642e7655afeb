"""A Wide-ResNet that is short of memory recomputes its activations, and nothing else changes."""

import pytest
import torch
from helpers import TINY, cell_and_site

from baselines import WideResNet, wide_resnet
from benchmark.datasets.loading import build_data, build_labels
from benchmark.training.build import build_batches, build_method
from delta_core import Step, train_step


@pytest.mark.parametrize(
    ("method", "annotation"),
    [("flexmatch", "labels10"), ("comatch", "labels10"), ("idgp", "random"), ("pico", "random")],
)
def test_the_weights_and_batch_statistics_are_the_same(monkeypatch, method, annotation):
    cell, site = cell_and_site(
        *TINY, "dataset=bars", f"method={method}", f"annotation={annotation}"
    )
    data = build_data(cell, site.data_dir)
    labels, images = build_labels(cell, data), torch.from_numpy(data.train.images)

    def trained(short):
        monkeypatch.setattr(wide_resnet, "short_of_memory", lambda _: short)
        built = build_method(cell, labels, data.image_shape).train()
        optimisers, batches = built.optimisers(), build_batches(cell, images, labels, built)
        for index in (0, 6, 7):
            train_step(built, optimisers, batches.at(index), Step(index, 8))
        return built.state_dict()

    torch.testing.assert_close(trained(True), trained(False), rtol=0, atol=0)


def test_the_papers_network_keeps_under_a_third_of_its_activations(monkeypatch):
    def kept_bytes(short):
        monkeypatch.setattr(wide_resnet, "short_of_memory", lambda _: short)
        kept = {}
        with torch.device("meta"):
            network, images = WideResNet((3, 64, 64), 10), torch.empty(1000, 3, 64, 64)

        def keep(tensor):
            kept[id(tensor.untyped_storage())] = tensor.untyped_storage()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
            network(images)
        return sum(storage.nbytes() for storage in kept.values())

    assert 0.2 < kept_bytes(True) / kept_bytes(False) < 1 / 3
