import gc
import logging
import os
import tempfile

import pytest
from hypothesis import settings
from server import serving

pytest_plugins = ["pytester", "skips"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# On a login node the tests must not find the real cluster. tests/slurm/ starts one of its own.
os.environ["SLURM_CONF"] = os.devnull
os.environ.pop("SLURM_JOB_ID", None)
# No test may depend on the CPU. With this it has no bfloat16 instructions, here and in any process
# that a test starts, so precision=auto means float32, and precision=bfloat16 is emulated.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_VNNI"
# diffusers copies an exported pipeline's code into this folder, which is otherwise the user's.
_modules = tempfile.TemporaryDirectory()
os.environ["HF_MODULES_CACHE"] = _modules.name
# `make test ARGS=...` would pass pytest's options on to each make that a test runs.
for name in ("ARGS", "MAKEFLAGS"):
    os.environ.pop(name, None)
os.fsync = lambda _: None  # No test cuts the power, and the waiting would take a tenth of the time.

gc.set_threshold(50_000)  # imports make many objects and little garbage


def pytest_collection_finish():
    """Each full garbage collection would otherwise walk all that torch and pandas have imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    import torch  # not at the top, where xdist's controller would wait for it too

    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _plain_log_level():
    """A command that an earlier test ran in this process may have set one."""
    logging.getLogger("benchmark").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for all tests, so that each judge is trained once, and not in the user's cache."""
    base = tmp_path_factory.getbasetemp()
    return f"cache_dir={(base.parent if 'PYTEST_XDIST_WORKER' in os.environ else base) / 'cache'}"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path / "served") as server:
        yield server
