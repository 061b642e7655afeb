import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from delta_core import DDPMpp

WIDE = {"multipliers": (1, 2, 2, 2)}
AUGMENTED = {"augmentation_inputs": 9}


@pytest.mark.parametrize(
    ("shape", "classes", "settings", "parameters", "gigaflop"),
    [
        ((3, 32, 32), 10, {}, 55_734_147, 42.38),
        ((3, 32, 32), 10, AUGMENTED, 55_735_299, 42.38),
        ((3, 32, 32), 100, AUGMENTED, 55_746_819, 42.38),
        ((1, 28, 28), 10, AUGMENTED, 54_409_985, 31.67),
        ((3, 64, 64), 10, AUGMENTED | WIDE, 61_806_979, 83.73),
        ((1, 28, 28), 10, AUGMENTED | {"width": 32, "blocks": 1}, 1_525_889, 0.79),
    ],
)
def test_sizes_and_costs_are_edms(shape, classes, settings, parameters, gigaflop):
    with torch.device("meta"):
        network = DDPMpp(shape, classes, **settings)
        with FlopCounterMode(display=False) as counter:
            output = network(torch.zeros(1, *shape), torch.zeros(1), torch.zeros(1, 1, classes))
    assert sum(weights.numel() for weights in network.parameters()) == parameters
    assert counter.get_total_flops() / 1e9 == pytest.approx(gigaflop, abs=0.01)
    assert output.shape == (1, 1, *shape)


def narrow(**settings):
    return DDPMpp((3, 8, 8), 4, width=8, multipliers=(1, 2), attention_sides=[4], **settings)


def awake(network):
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    return network


def test_it_starts_out_predicting_nothing():
    output = narrow()(torch.randn(2, 3, 8, 8), torch.zeros(2), torch.eye(4).expand(2, 4, 4))
    assert 0 < output.abs().max() < 1e-3


def test_conditions_at_once_equal_one_by_one_with_dropout_on():
    network = awake(narrow(blocks=1, dropout=0.3)).double()
    x, c_noise, conditions = (torch.randn(*s).double() for s in [(2, 3, 8, 8), (2,), (2, 3, 4)])

    def output(conditions, seed=0):
        torch.manual_seed(seed)
        return network(x, c_noise, conditions)

    together = output(conditions)
    torch.testing.assert_close(together, torch.cat([output(c) for c in conditions.split(1, 1)], 1))
    assert not torch.allclose(together[:, 0], together[:, 1])
    assert not torch.allclose(together, output(conditions, seed=1))


def test_attention_is_one_head_of_scaled_dot_products():
    attention = awake(narrow()).middle[0].attention
    h = torch.randn(2, 16, 4, 4)
    q, k, v = attention.qkv(attention.norm(h).flatten(2).mT).chunk(3, dim=-1)
    update = attention.out((q @ k.mT / 4).softmax(-1) @ v).mT.reshape(h.shape)
    torch.testing.assert_close(attention(h), (h + update) / 2**0.5)


def test_no_augmentation_is_the_zero_vector():
    network = awake(narrow(augmentation_inputs=9)).eval()
    inputs = (torch.randn(2, 3, 8, 8), torch.zeros(2), torch.randn(2, 1, 4))
    assert torch.equal(network(*inputs), network(*inputs, torch.zeros(2, 9)))
    assert not torch.allclose(network(*inputs), network(*inputs, torch.ones(2, 9)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "multiples of 4"), ({"width": 6}, "width"), ({"multipliers": [1.5]}, "whole numbers")],
)
def test_a_layout_that_cannot_work_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        DDPMpp((1, 14, 14), 10, **settings)
