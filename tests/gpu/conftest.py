import pytest
import torch

from benchmark.training.runtime import Runtime, first_device


@pytest.fixture(autouse=True)
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    device = first_device("cuda")
    Runtime(threads=1, precision="float32", deterministic=False).apply()
    torch.backends.cudnn.benchmark = False  # its search would take longer than a test
    yield device
    torch.compiler.reset()
    torch.compiler.set_stance("default")
    torch.cuda.empty_cache()
