"""Checkpoints: a method's state dict and its optimisers' state. Training keeps the newest two."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from benchmark.errors import UserError
from benchmark.runs.progress import KEPT_CHECKPOINTS
from benchmark.support import ranks
from benchmark.support.tensor_files import DamagedFileError, load_tensors, save_tensors
from benchmark.training.runtime import Runtime
from delta_core import DivergedError, Method

log = logging.getLogger(__name__)

FORMAT = 1
LEAST_INTERVAL_SECONDS = 20.0
MOST_SHARE_OF_TIME = 0.01


@dataclass(frozen=True)
class TrainingState:
    """Records how far a run has come, and with what.

    `step` counts through the earlier stages and then through the method's own steps, which alone
    make up `seconds`. `environments` lists each distinct one that has trained the run, and `reused`
    names the folders whose weights it has taken over.
    """

    step: int
    seconds: float
    runtime: Runtime
    environments: list[dict[str, Any]]
    stage_seconds: dict[str, float] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: dict[str, Tensor]
    optimisers: dict[str, Any]
    state: TrainingState

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tensors, info = load_tensors(path)
        if info["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
        saved = info["bookmark"]
        state = TrainingState(**saved | {"runtime": Runtime(**saved["runtime"])})
        optimisers = _below("optimiser.", tensors | info["plain"])
        return cls(path, _below("method.", tensors), optimisers, state)

    def load_into(self, method: Method, optimisers: Sequence[Optimizer] = ()) -> None:
        try:
            method.load_state_dict(self.weights)
        except RuntimeError as error:
            raise UserError(
                f"{self.path} does not fit the method's code as it is now.\n"
                "Raise `version` in its YAML file, and train it again."
            ) from error
        for number, optimiser in enumerate(optimisers):
            _load_optimiser(optimiser, _below(f"{number}.", self.optimisers))


def checkpoint_interval_seconds(asked: float | None, saving_seconds: float = 0.0) -> float:
    """The paper's checkpoints take 0.9 GB and seconds to write, so they have to come less often."""
    if asked is not None:
        return asked
    return max(LEAST_INTERVAL_SECONDS, saving_seconds / MOST_SHARE_OF_TIME)


def save_checkpoint(
    folder: Path, method: Method, optimisers: Sequence[Optimizer], state: TrainingState
) -> None:
    tensors = method.state_dict(prefix="method.")
    plain: dict[str, Any] = {}
    for number, optimiser in enumerate(optimisers):
        for parameter, moments in optimiser.state_dict()["state"].items():
            for key, value in moments.items():
                store = tensors if isinstance(value, Tensor) else plain
                store[f"optimiser.{number}.{parameter}.{key}"] = value
    # The loss shows a bad gradient one step late, which must not cost the good checkpoint.
    if not all(weights.isfinite().all() for weights in method.parameters()):
        raise DivergedError(f"the weights are not finite after step {state.step}")
    info = {"format": FORMAT, "bookmark": asdict(state), "plain": plain}
    save_tensors(folder / f"checkpoint-{state.step:09d}.safetensors", tensors, info)
    for old in newest_first(folder)[KEPT_CHECKPOINTS:]:
        old.unlink()


def restore_checkpoint(
    folder: Path, method: Method, optimisers: Sequence[Optimizer]
) -> TrainingState | None:
    """Load the newest sound checkpoint, if there is one. Damaged ones are set aside."""
    if checkpoint := ranks.from_leader(partial(_newest_sound, folder)):
        checkpoint.load_into(method, optimisers)
    return checkpoint.state if checkpoint else None


def _newest_sound(folder: Path) -> Checkpoint | None:
    for path in newest_first(folder):
        try:
            return Checkpoint.read(path)
        except DamagedFileError as error:
            path.replace(path.with_suffix(".damaged"))
            earlier = newest_first(folder)
            log.warning("%s; falling back to %s", error, earlier[0].name if earlier else "step 0")
    return None


def drop_earlier_checkpoints(folder: Path) -> None:
    """A finished cell needs only its last step's weights."""
    for earlier in newest_first(folder)[1:]:
        earlier.unlink()


def newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoint-*.safetensors"), reverse=True)


def _below(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): x for key, x in values.items() if key.startswith(prefix)}


def _load_optimiser(optimiser: Optimizer, values: dict[str, Any]) -> None:
    state: dict[int, dict[str, Any]] = {}
    for name, value in values.items():
        parameter, key = name.split(".", 1)
        state.setdefault(int(parameter), {})[key] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    # Files hold tensors row by row. Fused optimisers walk a weight and its moments through memory
    # together, so a channels-last weight must get channels-last moments back.
    for weights, moments in optimiser.state.items():
        for key, value in moments.items():
            if isinstance(value, Tensor) and value.shape == weights.shape and value.ndim > 1:
                moments[key] = torch.empty_like(weights, dtype=value.dtype).copy_(value)
