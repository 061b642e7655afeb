"""torch's global switches, which we change for a while and must put back."""

import pytest
import torch

from delta_core.diffusion.adaptive import classify_adaptively
from delta_core.support.devices import without_tf32


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="it came in torch 2.9")
def test_tf32_is_forbidden_and_restored_after_a_user_has_set_the_new_switches():
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    with without_tf32():  # to undo the next line
        matmul.fp32_precision = conv.fp32_precision = "tf32"
        with without_tf32():
            assert (matmul.fp32_precision, conv.fp32_precision) == ("ieee", "ieee")
        assert (matmul.fp32_precision, conv.fp32_precision) == ("tf32", "tf32")
    assert torch.get_float32_matmul_precision() == "highest"


def test_cudnn_does_not_search_while_the_batch_keeps_changing(monkeypatch):
    def denoise(noised, sigma, conditions):
        searched.append(torch.backends.cudnn.benchmark)
        return noised[:, None] * conditions.argmax(dim=2)[..., None, None, None]

    searched = []
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    classify_adaptively(denoise, torch.ones(2, 1, 4, 4), torch.zeros(3), torch.ones(4), kappa=1.0)
    assert (set(searched), torch.backends.cudnn.benchmark) == ({False}, True)
