"""What the paper's step moves through a GPU's memory, counted on tensors that hold no data."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from delta_core.networks import DDPMpp
from delta_core.networks.unet_blocks import GroupNorm

IN_BFLOAT16 = functional.conv2d, functional.linear, functional.scaled_dot_product_attention


@pytest.fixture
def cuda_autocast():
    """`torch.autocast` would switch itself off on a machine with no GPU."""
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_enabled("cuda", True)
    yield
    torch.set_autocast_enabled("cuda", False)
    torch.set_autocast_dtype("cuda", before)


class CudaRules(TorchFunctionMode):
    """Applies CUDA's autocast to meta tensors, since fake CUDA ones have no backward pass."""

    def __torch_function__(self, function, _, args=(), kwargs=None):
        if torch.is_autocast_enabled("cuda") and function in (*IN_BFLOAT16, functional.group_norm):
            dtype = torch.bfloat16 if function in IN_BFLOAT16 else torch.float32
            args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to(dtype), (args, kwargs))
        return function(*args, **(kwargs or {}))


class Traffic(TorchDispatchMode):
    """Each operation but a view reads its inputs once, and writes its outputs once."""

    total_bytes = 0

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view and "_unsafe_view" not in str(function):
            tensors = filter(torch.is_tensor, tree_leaves((args, result)))
            self.total_bytes += sum(min(x.nbytes, x.untyped_storage().nbytes()) for x in tensors)
        return result


def in_float32(self, h):
    """This is what autocast does with a group norm, if it is left to itself."""
    return torch.nn.GroupNorm.forward(self, h).to(h.dtype, memory_format=torch.channels_last)


def step_gb():
    """Count DELTA's passes for 64 images and 10 classes: the teacher's, then the student's two."""
    with torch.device("meta"):
        network = DDPMpp((3, 32, 32), 10).to("meta")
        inputs = torch.zeros(64, 3, 32, 32), torch.zeros(64), torch.zeros(64, 10, 10)
    with Traffic() as traffic:
        with CudaRules():
            with torch.no_grad():
                network(*inputs)
            output = network(*inputs)
        output.sum().backward()
    return traffic.total_bytes / 1e9


def test_a_group_norm_in_bfloat16_saves_a_quarter_of_the_papers_step(cuda_autocast, monkeypatch):
    ours = step_gb()
    monkeypatch.setattr(GroupNorm, "forward", in_float32)
    print(f"A step moves {ours:.0f} GB, and {(plain := step_gb()):.0f} GB with norms in float32.")
    assert ours < 0.75 * plain


def test_cudas_own_autocast_leaves_our_group_norm_in_bfloat16(cuda_autocast, monkeypatch):
    def kept_types():
        kept = set()

        def note(tensor):
            kept.update([tensor.dtype] * (tensor.ndim == 4))

        with FakeTensorMode(), torch.device("cuda"):
            h = torch.zeros(2, 8, 4, 4, dtype=torch.bfloat16, requires_grad=True)
            with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
                GroupNorm(8)(h)
        return kept

    assert kept_types() == {torch.bfloat16}
    monkeypatch.setattr(GroupNorm, "forward", in_float32)
    assert kept_types() == {torch.float32}


def test_its_gradient_is_as_near_to_float32s_as_bfloat16_allows(monkeypatch):
    network = DDPMpp((3, 8, 8), 3, width=16, multipliers=(1, 2), blocks=1, dropout=0.0)
    for weights in network.parameters():
        weights.data += 0.05 * torch.randn(weights.shape)
    inputs = torch.randn(4, 3, 8, 8), torch.randn(4), torch.eye(3).expand(4, 3, 3)

    def gradient(mixed):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            network(*inputs).float().square().mean().backward()
        return torch.cat([weights.grad.flatten() for weights in network.parameters()])

    exact, ours = gradient(False), gradient(True)
    monkeypatch.setattr(GroupNorm, "forward", lambda s, h: in_float32(s, h.float()).to(h.dtype))
    assert (ours - exact).norm() < 1.5 * (gradient(True) - exact).norm() < 0.1 * exact.norm()
