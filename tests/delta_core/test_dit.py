"""The transformer, and the library on an autoencoder's latents."""

import pytest
import torch
from tiny_models import save_autoencoder

from benchmark.diagnostics.method_checks import bars
from delta_core import DiT, fit, load_model
from delta_core.networks.autoencoder import Autoencoder


def disturbed(**settings):
    torch.manual_seed(0)
    network = DiT((2, 4, 6), 3, width=32, depth=3, **settings)
    for weights in network.parameters():
        weights.data.add_(0.1 * torch.randn_like(weights))
    return network, torch.randn(2, 2, 4, 6), torch.tensor([-0.3, 0.2])


@pytest.mark.parametrize("head_width", [None, 8])
def test_conditions_give_together_what_they_give_alone_or_as_indices(head_width):
    network, *inputs = disturbed(head_width=head_width)
    classes = torch.tensor([[2, 0], [1, 2]])
    both = network(*inputs, torch.eye(3)[classes])
    assert both.shape == (2, 2, 2, 4, 6)
    assert not torch.allclose(both[:, 0], both[:, 1], atol=1e-3)
    torch.testing.assert_close(network(*inputs, classes), both)
    torch.testing.assert_close(network(*inputs, classes[:, 1:]), both[:, 1:])


def test_each_token_is_its_own_patch():
    network, images, noise = disturbed()
    for block in network.blocks:  # With its gates shut, a block passes each token on as it is.
        block.modulation.weight.data.zero_()
        block.modulation.bias.data.zero_()
    changed, classes = images.clone(), torch.zeros(2, 1, dtype=torch.long)
    changed[:, 0, 3, 4] += 1
    moved = (network(changed, noise, classes) != network(images, noise, classes)).any(dim=(0, 1, 2))
    assert moved.nonzero().tolist() == [[2, 4], [2, 5], [3, 4], [3, 5]]


def test_a_skipped_token_misses_only_the_middle_blocks():
    network, *inputs = disturbed()
    classes, every = torch.zeros(2, 1, dtype=torch.long), torch.randperm(6).expand(2, -1)
    whole = network(*inputs, classes)
    torch.testing.assert_close(network(*inputs, classes, kept=every), whole)
    assert not torch.allclose(network(*inputs, classes, kept=every[:, :3]), whole, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((4, 5, 5), {}, "do not fit"),
        ((4, 8, 8), {"width": 40}, "multiple of 32"),
        ((3, 8, 8), {"width": 32, "patch": 4}, "cannot carry"),
    ],
)
def test_a_layout_that_cannot_work_is_refused(shape, settings, message):
    with pytest.raises(ValueError, match=message):
        DiT(shape, 3, **settings)


def test_fit_trains_on_latents_and_its_file_draws_images(tmp_path):
    data, folder = bars(per_class=8), save_autoencoder(tmp_path / "autoencoder")
    typed = {"network": "dit", "autoencoder": folder, "batch_size": 8, "trusted": True}
    model = fit(data.train.images, data.train.labels, resolution=8, steps=3, **typed)
    model.save(tmp_path / "model")
    again = load_model(tmp_path / "model")
    assert model.draw(["0", "1"], sampler_steps=2).shape == (2, 1, 8, 8)
    assert torch.equal(again.draw("1", sampler_steps=2), model.draw("1", sampler_steps=2))
    assert torch.equal(again.predict(data.test.images[:2]), model.predict(data.test.images[:2]))
    with pytest.raises(ValueError, match="multiple of 2"):
        fit(data.train.images, data.train.labels, resolution=7, steps=3, **typed)


def test_decoding_undoes_the_scale_of_encoding(tmp_path):
    coder, images = Autoencoder(save_autoencoder(tmp_path)), torch.rand(2, 3, 8, 8) * 2 - 1
    theirs = coder.network(images).sample.clamp(-1, 1)
    torch.testing.assert_close(coder.decode(coder.encode(images)), theirs, atol=1e-4, rtol=0)
