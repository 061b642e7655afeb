"""Several machines at one folder, where flock holds within each of them alone."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from benchmark.errors import UserError
from benchmark.runs import lease
from benchmark.runs.lease import leased


@pytest.fixture(autouse=True)
def _a_machine_a_thread(monkeypatch):
    monkeypatch.setattr(lease, "file_lock", lambda *_: nullcontext())
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    monkeypatch.setattr(socket, "gethostname", lambda: f"{threading.current_thread().name}.lab")


def test_no_two_machines_hold_it_at_once(tmp_path):
    inside, together = [], threading.Barrier(6)

    def visit(number):
        together.wait()
        with leased(tmp_path / ".lock", "the cell"):
            inside.append(number)
            time.sleep(0.02)
            return inside.pop(), inside.copy()

    with ThreadPoolExecutor(6) as machines:
        assert list(machines.map(visit, range(18))) == [(number, []) for number in range(18)]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("host", "age_seconds"), [("MainThread.lab", 0), ("other", 999)])
def test_a_dead_holders_lease_is_taken(tmp_path, host, age_seconds):
    (dead := tmp_path / f".lease.0.{host}").touch()
    os.utime(dead, (time.time() - age_seconds,) * 2)
    with leased(tmp_path / ".lock", "the cell"):
        assert not dead.exists()


def test_a_holder_renews_its_lease_and_notices_its_loss(tmp_path):
    def eventually(happened):
        return any(happened() or time.sleep(0.01) for _ in range(3000))

    with leased(tmp_path / ".lock", "the cell") as check:
        (ours,) = tmp_path.iterdir()
        os.utime(ours, (0, 0))
        assert eventually(lambda: ours.stat().st_mtime)
        check()
        ours.unlink()
        with pytest.raises(UserError, match="taken over"):
            eventually(check)
