"""How many workers a sweep starts, and on which devices."""

from dataclasses import replace

import pytest

from benchmark.errors import UserError
from benchmark.launch.pool import slots


@pytest.fixture(autouse=True)
def _no_thread_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("limit", "workers"), [("2", 2), ("3,1", 3), ("99", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_omp_num_threads_limits_the_workers_unless_they_are_typed(
    plan, monkeypatch, limit, workers
):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    cell, site = plan()
    assert len(slots(site, ["cpu"], [cell] * 3)) == workers
    assert len(slots(replace(site, workers=5), ["cpu"])) == 5
    assert len(slots(site, [f"cuda:{n}" for n in range(4)])) == 4


def test_the_pool_has_a_worker_a_gpu_or_shares_out_the_cores(plan, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    site, gpus = plan()[1], ["cuda:0", "cuda:1"]
    assert slots(site, gpus) == gpus
    assert slots(replace(site, workers=3), gpus) == [*gpus, "cuda:0"]
    assert slots(replace(site, max_jobs=1), gpus) == ["cuda:0"]
    assert [len(slots(replace(site, threads=n), ["cpu"])) for n in (1, 3, 16)] == [8, 2, 1]


def test_a_lone_last_quick_cell_starts_with_the_others(plan, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(2), raising=False)
    cell, site = plan()
    assert [len(slots(site, ["cpu"], [cell] * n)) for n in (2, 3, 4)] == [2, 3, 2]
    assert len(slots(site, ["cpu"], [cell, cell, replace(cell, profile="small")])) == 2
    assert len(slots(site, ["cuda:0", "cuda:1"], [cell] * 3)) == 2
    for limit in ("workers", "max_jobs"):
        assert len(slots(replace(site, **{limit: 2}), ["cpu"], [cell] * 3)) == 2


def test_each_rank_of_a_cell_gets_a_gpu_of_its_own(plan, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(5), raising=False)
    site, gpus = plan("world_size=2")[1], [f"cuda:{n}" for n in range(5)]
    assert slots(site, gpus) == ["cuda:0,cuda:1", "cuda:2,cuda:3"]
    assert slots(site, ["cpu"]) == ["cpu,cpu"] * 2
    with pytest.raises(UserError, match="world_size=2 needs as many GPUs"):
        slots(site, gpus[:1])
