import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from delta_core import DDPMpp
from delta_core.networks import winograd


@pytest.fixture(scope="module", autouse=True)
def _at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"LEAST_KERNELS": 1, "LEAST_TILES": 1, "TILES_AT_ONCE": 8}.items():
            patch.setattr(winograd, name, value)
        yield


def relative_error(found, wanted):
    return float((found - wanted).detach().norm() / wanted.detach().norm())


@given(*[st.integers(1, 5)] * 3, *[st.sampled_from([4, 8, 12])] * 2, st.booleans())
def test_outputs_and_gradients_are_the_convolutions(count, inputs, outputs, high, wide, last):
    torch.manual_seed(0)
    layer, images = winograd.Conv3x3(inputs, outputs), torch.randn(count, inputs, high, wide)
    if last:
        images = images.contiguous(memory_format=torch.channels_last)
    leaves = images.requires_grad_(), layer.weight, layer.bias
    ours, exact = layer(images), functional.conv2d(*(x.double() for x in leaves), padding=1)
    assert "Winograd" in ours.grad_fn.name()
    upstream = torch.randn_like(ours)
    found, wanted = ([y, *torch.autograd.grad(y, leaves, upstream.to(y))] for y in (ours, exact))
    assert max(map(relative_error, found, wanted)) < 1e-5


def test_a_second_derivative_and_torch_func_still_work():
    layer, images = winograd.Conv3x3(2, 3), torch.randn(2, 2, 4, 4, requires_grad=True)

    def curvature(convolve):
        (slope,) = torch.autograd.grad(convolve(images).square().sum(), images, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), layer.weight)[0]

    wanted = curvature(lambda x: functional.conv2d(x, layer.weight, layer.bias, padding=1))
    assert relative_error(curvature(layer), wanted) < 1e-5
    assert relative_error(torch.vmap(layer)(images[:, None])[:, 0], layer(images)) < 1e-5


def test_other_sides_and_precisions_take_the_ordinary_way():
    layer = winograd.Conv3x3(2, 3)
    assert layer(torch.randn(1, 2, 7, 8)).shape == (1, 3, 7, 8)
    with torch.autocast("cpu"):
        assert layer(torch.randn(1, 2, 8, 8)).dtype == torch.bfloat16
    assert layer.double()(torch.randn(1, 2, 8, 8).double()).dtype == torch.double


def test_a_whole_network_agrees_with_itself_in_float64():
    network = DDPMpp((3, 8, 8), 4, width=16, multipliers=(1, 2), blocks=1, dropout=0.0)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.2)
    inputs, found = [torch.randn(*shape) for shape in [(2, 3, 8, 8), (2,), (2, 3, 4)]], []
    for dtype in (torch.float32, torch.float64):
        output = network.to(dtype)(*(x.to(dtype) for x in inputs))
        gradients = torch.autograd.grad(output.square().sum(), network.parameters())
        found.append([output, torch.cat([x.flatten() for x in gradients])])
    assert max(map(relative_error, *found)) < 1e-5
