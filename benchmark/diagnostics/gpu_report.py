"""A GPU's report: how fast it trains and samples, and whether every method runs on it.

The work is done in other processes, since a failed kernel spoils its process and a compiler cannot
be told to stop. The file is rewritten after each task, so that a killed command leaves what it has.
"""

import logging
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmark.config.cell import Cell
from benchmark.config.cost import pass_flop
from benchmark.config.metadata import as_component
from benchmark.config.site import Site, usable_cores
from benchmark.config.speed_plans import GpuReportPlan
from benchmark.config.yaml_files import Catalogue
from benchmark.diagnostics import throughput
from benchmark.diagnostics.method_checks import Trial, small_cells
from benchmark.errors import reason
from benchmark.launch.pool import worker_context
from benchmark.support.files import write_json
from benchmark.support.terminal import counted
from benchmark.training.runtime import Runtime, environment, first_device

log = logging.getLogger(__name__)

FORMAT, ROUNDS, MOST_WORKERS = 1, 2, 8
# A run must outlast step 7, at which it is stopped.
BRIEF = {"steps": 10, "batch_size": 8}
BRIEF |= {"evaluation.samples_per_class": 4, "evaluation.accuracy_images": 8}

Tasks = Mapping[tuple[str, ...], Callable[[], Any]]  # A key is the result's place in the report.


def write_report(plan: GpuReportPlan) -> tuple[dict[str, Any], Path]:
    """A CPU's report has another name, so that a trial on a login node replaces no GPU's."""
    deadline, device = time.monotonic() + 60 * plan.minutes, first_device(plan.site.device)
    cells, phases = plan.timed[device.type], _phases(plan, device)
    path = plan.site.gpu_report.with_stem("gpu_report" if device.type == "cuda" else "cpu_report")
    report: dict[str, Any] = {
        "format": FORMAT,
        "profile": cells[0].profile,
        "batch_size": cells[0].training.batch_size,
        **environment(device),
        "site": {},
        "failed": {},
        "left_out": [" ".join(key) for tasks, _ in phases for key in tasks],
    }
    write_json(path, report)
    for tasks, workers in phases:
        for key, result in _results(tasks, workers, deadline):
            _record(report, key, result)
            report["site"] = _speeds(report, cells[0]) if device.type == "cuda" else {}
            write_json(path, report)
    return report, path


def _phases(plan: GpuReportPlan, device: torch.device) -> list[tuple[Tasks, int]]:
    """List tasks with their number of workers. Compiling is last, since it may take any time."""
    site, cells = plan.site, plan.timed[device.type]
    is_compiled = site.compile or device.type == "cuda"
    runtimes = throughput.variants(Runtime.choose(replace(site, compile=is_compiled), device))

    def steps(*variants: str) -> dict[tuple[str, ...], Callable[[], Any]]:
        return {
            ("throughput", cell.method.name, name): partial(
                _on, site, throughput.step_figures, cell, name, runtimes[name]
            )
            for cell in cells
            for name in variants
        }

    timed: Tasks = {
        ("matmul_tflops",): partial(_on, site, throughput.peaks, list(runtimes.values())),
        ("sampler_passes_per_second",): partial(_on, site, throughput.sampler_speeds, cells[0]),
        **steps("plain", "eager"),
    }
    tried: Tasks = {("methods", name): partial(_try_method, name, site) for name in plan.methods}
    workers = site.workers or min(MOST_WORKERS, usable_cores())
    return [(timed, 1), (tried, workers), (steps("compiled") if is_compiled else {}, 1)]


def _on(site: Site, measure: Callable[..., Any], *arguments: Any) -> Any:
    device = first_device(site.device)
    Runtime.choose(site, device).apply()
    return measure(*arguments, device, ROUNDS)


def _try_method(name: str, site: Site) -> str:
    """Train, evaluate, stop and resume it, with narrow networks of the paper's families."""
    logging.getLogger("benchmark").setLevel(logging.ERROR)  # So short a run would earn warnings.
    catalogue, device = Catalogue(), str(first_device(site.device))
    cells = small_cells(catalogue, name, BRIEF, site, "small")
    cell = next((cells[kind] for kind in cells if kind != "clean"), cells.get("clean"))
    assert cell is not None
    cell = replace(cell, extractor=as_component("judge", catalogue.load("extractor", "judge")))
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(cell, replace(site, compile=False), cells, Path(scratch), device)
        trial.runs_to_the_end()
        trial.resumes_exactly()
    return cell.annotation.name


def _results(tasks: Tasks, workers: int, deadline: float) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each task's result or its error, until the time is up."""
    if not tasks or time.monotonic() >= deadline:
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, worker_context(), max_tasks_per_child=1) as pool:
        keys = {pool.submit(task): key for key, task in tasks.items()}
        try:
            with suppress(TimeoutError):
                for ended in as_completed(keys, deadline - time.monotonic()):
                    yield keys[ended], ended.exception() or ended.result()
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()


def _record(report: dict[str, Any], key: tuple[str, ...], result: Any) -> None:
    report["left_out"].remove(name := " ".join(key))
    if isinstance(result, BaseException):
        report["failed"][name] = reason(result)
        log.warning("%s failed: %s", name, reason(result))
        return
    log.info("Done: %s", name)
    for part in key[:-1]:
        report = report.setdefault(part, {})
    report[key[-1]] = result


def _speeds(report: dict[str, Any], cell: Cell) -> dict[str, float]:
    """Return the site's settings for estimates, from the cell's usual step and the sampler."""
    speeds = {}
    step = report.get("throughput", {}).get(cell.method.name, {}).get("eager")
    if step and step["precision"] == "bfloat16":
        speeds["bfloat16_tflops"] = step["tflops"]
    if sampler := report.get("sampler_passes_per_second"):
        speeds["float32_tflops"] = sampler["eager"] * pass_flop(cell) / 1e12
    return {key: float(f"{tflops:.3g}") for key, tflops in speeds.items()}


def show(report: dict[str, Any]) -> None:
    hardware = report["hardware"]
    print(f"On {hardware['gpu'] or hardware['cpu']}, with profile {report['profile']}.")
    if report.keys() >= {"throughput", "matmul_tflops", "sampler_passes_per_second"}:
        throughput.show_throughput(report)
    print(f"\nRan and resumed exactly: {counted(len(report.get('methods', ())), 'method')}.")
    for name, why in report["failed"].items():
        print(f"FAILED  {name}: {why}")
    if left_out := report["left_out"]:
        print(f"Left out, for want of minutes=: {', '.join(left_out)}.")
    if speeds := [f"{key}={tflops:g}" for key, tflops in report["site"].items()]:
        print(f"Estimates with this results_dir now assume {' and '.join(speeds)}.")
