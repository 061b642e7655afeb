"""A cell's time and disk, before it runs: from the results of like cells, or from counted FLOPs."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.config.cell import STAGE, Cell, settings_id, stages_in
from benchmark.config.cost import Work, count_work, stage_uses
from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.runs.progress import KEPT_CHECKPOINTS
from benchmark.runs.records import DamagedResultError, read_result

LEAST_STEP_SECONDS = 0.01  # A small network waits for Python, however fast the GPU is.
_UNUSABLE = (OSError, DamagedResultError, UserError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Estimate:
    work: Work | None
    step_seconds: float | None = None
    evaluation_seconds: float = 0.0
    measured_on: str | None = None  # This names the hardware, if `step_seconds` was measured.
    stages_seconds: float = 0.0
    world_size: int = 1  # All these seconds are summed over this many devices.

    @property
    def basis(self) -> str | None:
        if self.step_seconds is None:
            return None
        return "measured" if self.measured_on else "counted"

    def seconds(self, steps: int, with_stages: bool = True) -> float | None:
        """Add up the earlier stages, this many steps, and the evaluation."""
        if self.step_seconds is None:
            return None
        training_seconds = with_stages * self.stages_seconds + steps * self.step_seconds
        return training_seconds + self.evaluation_seconds

    @property
    def kept_bytes(self) -> int | None:
        return self.work.weights_bytes + self.work.exported_bytes if self.work else None

    @property
    def peak_bytes(self) -> int | None:
        if (work := self.work) is None:
            return None
        evaluating = work.weights_bytes + work.checkpoint_bytes + work.samples_bytes
        return max((KEPT_CHECKPOINTS + 1) * work.checkpoint_bytes, evaluating)


@dataclass(frozen=True)
class _Timing:
    steps: int
    training_seconds: float
    evaluation_seconds: float
    evaluation: str  # This is an id of what was evaluated.
    gpu: str | None
    cpu: str
    in_job: bool


class Estimator:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[tuple[int, ...], tuple[Cell, Estimate]] = {}

    def __call__(self, cell: Cell) -> Estimate:
        # A plan's seeds share these objects. The cell is kept, so that no other gets their ids.
        key = tuple(map(id, (cell.dataset, cell.method, cell.training, cell.evaluation)))
        if key not in self._known:
            self._known[key] = cell, self._with_stages(cell)
        return self._known[key][1]

    def _with_stages(self, cell: Cell) -> Estimate:
        own, seconds = self._estimate(cell), 0.0
        for stage, count, _ in stage_uses(cell):
            if (step_seconds := self._estimate(stage).step_seconds) is None:
                return Estimate(own.work, world_size=self._site.world_size)
            seconds += count * stage.training.steps * step_seconds
        ranks = self._site.world_size  # Each of them trains the helpers in full.
        return replace(own, stages_seconds=ranks * seconds, world_size=ranks)

    def _estimate(self, cell: Cell) -> Estimate:
        work, site, settings = count_work(cell, self._site.cache_dir), self._site, cell.settings()
        evaluation_flop = work.evaluation_flop + work.relabelling_flop if work else 0
        evaluation_seconds = evaluation_flop / (site.float32_tflops * 1e12)
        if timings := self._comparable(self._timings[_step_id(settings)]):
            step_seconds = sum(t.training_seconds for t in timings) / sum(t.steps for t in timings)
            alike = [t for t in timings if t.evaluation == _evaluation_id(settings)]
            # The longest counts, since a resumed evaluation records only its last part.
            longest = max((t.evaluation_seconds for t in alike), default=evaluation_seconds)
            hardware = ", ".join(sorted({t.gpu or t.cpu for t in timings}))
            return Estimate(work, step_seconds, longest, hardware)
        if work is None:
            return Estimate(None)
        tflops = site.float32_tflops if site.precision == "float32" else site.bfloat16_tflops
        step_seconds = max(LEAST_STEP_SECONDS, work.step_flop / (tflops * 1e12))
        return Estimate(work, step_seconds, evaluation_seconds)

    def _comparable(self, timings: Sequence[_Timing]) -> list[_Timing]:
        """A trial on the login node's CPU says nothing about a job."""
        on_gpu = [t for t in timings if t.gpu]
        if on_gpu and self._site.device != "cpu":
            return on_gpu
        return [t for t in timings if not t.gpu and (t.in_job or self._site.scheduler == "local")]

    @cached_property
    def _timings(self) -> dict[str, list[_Timing]]:
        timings: dict[str, list[_Timing]] = defaultdict(list)
        for path in self._site.results_dir.glob("*/result.json"):
            with suppress(*_UNUSABLE):
                for step_id, timing in _read_timings(path):
                    timings[step_id].append(timing)
        return timings


def _read_timings(path: Path) -> list[tuple[str, _Timing]]:
    """Return the method's own timing, and one for each helper that an earlier stage trained."""
    result = read_result(path)
    seconds, hardware = result["seconds"], result["trained_in"][-1]["hardware"]
    settings = result["settings"]
    processes, *others = {one.get("world_size", 1) for one in result["trained_in"]}
    if others:  # Its seconds do not say how many devices spent them.
        return []
    own = _Timing(
        steps=result["steps"],
        training_seconds=processes * float(seconds["training"]),
        evaluation_seconds=result["world_size"] * float(seconds["evaluation"]),
        evaluation=_evaluation_id(settings),
        gpu=hardware["gpu"],
        cpu=hardware["cpu"],
        in_job=bool(result.get("slurm_job")),
    )
    timings = [(_step_id(settings), own)]
    for key, stage in stages_in(settings["method"]).items():
        budget = {part: stage[part] or settings[part] for part in ("steps", "batch_size")}
        step_id = _step_id(settings | budget | {"method": stage | {"name": stage[STAGE]}})
        timings += [
            (step_id, replace(own, steps=budget["steps"], training_seconds=spent, evaluation=""))
            for name, spent in result["stage_seconds"].items()
            # Several helpers of one stage are called classifier_1, classifier_2 and so on.
            if name == key or name.rpartition("_")[0] == key
        ]
    return timings


def _step_id(settings: dict[str, Any]) -> str:
    """Hash what a step's time depends on, which is not its labels, seed, rates or budget."""
    method = settings["method"]
    networks: dict[str, Any] = {key: x for key, x in method.items() if isinstance(x, dict)}
    networks |= {key: stage.get("network") for key, stage in stages_in(method).items()}
    sizes = [settings["dataset"]["name"], settings["resolution"], settings["batch_size"]]
    return settings_id([method["name"], method.get("top_k"), networks, *sizes])


def _evaluation_id(settings: dict[str, Any]) -> str:
    return settings_id([settings[key] for key in ("evaluation", "split", "dataset")])
