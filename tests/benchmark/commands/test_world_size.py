"""`world_size` as a user types it, on this machine and under torchrun."""

import shutil
import socket
from contextlib import ExitStack

import forked
import pytest
import torch
from helpers import DELTA_ON_BARS, NARROW, TINY, read_json

from benchmark.support.ranks import LOOPBACK
from benchmark.support.tensor_files import load_tensors


@pytest.fixture(scope="module")
def mortal(cache):
    machine = ["checkpoint_seconds=0", "device=cpu", "precision=float32"]
    return [*DELTA_ON_BARS, cache, "method=mortal", *machine]


@pytest.fixture(scope="module")
def alone(mortal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    forked.run("train", *mortal, cwd=folder)
    return weights(folder)


def only(folder, name):
    (path,) = folder.glob(f"results/*/{name}")
    return path


def weights(folder):
    return load_tensors(only(folder, "checkpoint-000000008.safetensors"))[0]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.usefixtures("no_label_review")
def test_a_killed_rank_ends_the_cell_and_any_number_resume_it(mortal, alone, tmp_path, rank):
    (first := tmp_path / "first").mkdir()
    (first / f"kill-{rank}").touch()
    ended = forked.run("train", *mortal, "world_size=2", cwd=first)
    assert ended.returncode == 2
    assert "killed by signal 9" in ended.stderr
    assert "Traceback" not in ended.stderr
    for count in (1, 2):
        folder = shutil.copytree(first, tmp_path / str(count))
        resumed = forked.run("train", *mortal, f"world_size={count}", cwd=folder)
        assert resumed.stderr.count("Resuming") == 1, resumed.stderr
        torch.testing.assert_close(weights(folder), alone, rtol=0, atol=1e-5)
        result = read_json(only(folder, "result.json"))
        assert (result["world_size"], result["trained_in"][0]["world_size"]) == (count, 2)


@pytest.mark.usefixtures("no_label_review")
def test_two_ranks_in_bfloat16_end_near_one_in_float32(mortal, alone, tmp_path):
    ended = forked.run("train", *mortal, "world_size=2", "precision=bfloat16", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert read_json(only(tmp_path, "result.json"))["runtime"]["precision"] == "bfloat16"
    found = weights(tmp_path)
    ours, theirs = (torch.cat([x[key].flatten() for key in alone]) for x in (found, alone))
    assert 0 < (ours - theirs).norm() < 0.02 * theirs.norm()


def test_a_followers_error_is_the_cells_reason(mortal, tmp_path):
    (tmp_path / "break-1").touch()
    assert "rank 1 is broken" in forked.run("train", *mortal, "world_size=2", cwd=tmp_path).stderr
    assert "in after_step" in only(tmp_path, "error.txt").read_text()


@pytest.mark.usefixtures("no_pdf")
def test_a_sweep_runs_each_cell_in_two_ranks(cache, tmp_path):
    settings = [*TINY, NARROW, cache, "dataset=bars", "methods=[vanilla,delta]", "device=cpu"]
    settings += ["evaluation.samples_per_class=4", "review_images=8"]
    ended = forked.run("sweep", "+grid=demo", *settings, "world_size=2", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert [read_json(x)["world_size"] for x in tmp_path.glob("results/*/result.json")] == [2, 2]
    assert "[2/2]" in ended.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["method=pico", "world_size=2"], "method pico needs its whole batch"),
        (["method=delta", "world_size=9"], "more than the 8 images of a batch"),
        (["method=delta", "world_size=0"], "world_size must be"),
    ],
)
def test_what_cannot_be_shared_is_refused_before_it_starts(cache, tmp_path, settings, message):
    cell = [*TINY, cache, "dataset=bars", "annotation=random", "device=cpu"]
    ended = forked.run("train", *cell, *settings, cwd=tmp_path)
    assert (ended.returncode, message in ended.stderr) == (2, True), ended.stderr
    assert not (tmp_path / "results").exists()


@pytest.fixture
def torchrun(monkeypatch):
    """Starts ranks as torchrun's agent does. Its own store would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    address, port = listener.getsockname()
    store = torch.distributed.TCPStore(
        address, port, is_master=True, master_listen_fd=listener.detach(), use_libuv=False
    )
    shared = {"MASTER_ADDR": address, "MASTER_PORT": store.port, "GLOO_SOCKET_IFNAME": LOOPBACK}
    shared |= {"TORCHELASTIC_RUN_ID": "test", "TORCHELASTIC_USE_AGENT_STORE": True}
    shared |= {"TORCHELASTIC_RESTART_COUNT": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}

    def run(*argv, cwd):
        with ExitStack() as stack:
            started = []
            for rank in (0, 1):
                for name, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items():
                    monkeypatch.setenv(name, str(value))
                started.append(stack.enter_context(forked.start(*argv, cwd=cwd)))
            return [("".join(one.communicate(240)), one.returncode) for one in started]

    yield run
    del store


def test_under_torchrun_the_leader_alone_speaks(mortal, alone, torchrun, tmp_path):
    (said, status), follower = torchrun("train", *mortal, cwd=tmp_path)
    assert (status, "Result: " in said, follower) == (0, True, ("", 0)), said
    assert read_json(only(tmp_path, "result.json"))["world_size"] == 2
    torch.testing.assert_close(weights(tmp_path), alone, rtol=0, atol=1e-5)


def test_mistakes_under_torchrun(mortal, torchrun, tmp_path):
    for said, status in torchrun("train", *mortal, "world_size=4", cwd=tmp_path):
        assert (status, "torchrun started 2 ranks" in said) == (2, True)
    for said, status in torchrun("sweep", "+grid=demo", cwd=tmp_path):
        assert (status, "takes one `train` command" in said) == (2, True)
