"""The checks that every method must pass, built-in or a user's, on a tiny dataset."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.config.cell import Cell, Component, keyword_only, locate
from benchmark.config.composer import Composer
from benchmark.config.declarations import Declarations, built_in_method
from benchmark.config.metadata import read_declared
from benchmark.config.settings import flatten
from benchmark.config.site import Site
from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError, unknown
from benchmark.launch.preflight import prepare
from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import StopRequest
from benchmark.runs.records import read_result
from benchmark.support.tensor_files import load_tensors, tensors_sha256
from benchmark.training.build import build_batches, build_method
from benchmark.training.checkpoints import newest_first
from benchmark.training.runtime import first_device
from benchmark.training.stored_run import StoredRun, open_run
from delta_core import Batches, DiffusionMethod, Method, Step, train_step
from delta_core.methods.encoders import encode
from delta_core.support.seeding import seeded
from delta_core.training.stages import stage_batches

ANNOTATIONS = {"clean": "clean", "noisy": "sym40", "ambiguous": "random", "semi": "labels10"}
BARS = Component("bars", "benchmark.diagnostics.method_checks.bars", {}, display={"label": "Bars"})
# A method gets those of these that it has keys for.
SMALL = {
    **{"resolution": 8, "steps": 20, "batch_size": 16},
    **{"method.network.width": 16, "method.network.dropout": 0.1},
    **{"evaluation.sampler_steps": 3, "evaluation.noise_levels": 2},
}


def bars(data_dir: Path | None = None, per_class: int = 40) -> ImageSet:
    """Class c is a bright row 2c on a noisy 8x8 ground."""
    rng = np.random.default_rng(0)

    def split(count: int) -> Split:
        labels = np.arange(4 * count) % 4
        images = rng.integers(0, 60, (len(labels), 1, 8, 8), dtype=np.uint8)
        images[np.arange(len(labels)), 0, 2 * labels] = 230
        return Split(images, labels)

    return ImageSet(split(per_class), split(10), ("top", "high", "low", "$x_$ bottom"))


def small_cells(
    catalogue: Catalogue,
    method: str,
    typed: Mapping[str, Any],
    site: Site | None = None,
    profile: str = "quick",
) -> dict[str, Cell]:
    content = read_declared(catalogue, "method", method)
    own = Declarations.of(content).check or built_in_method(content["_target_"])[1].check
    small = SMALL | dict(flatten(own, "method."))
    cache_dir, download = (site.cache_dir, site.download) if site else (None, True)
    composer, cells = Composer(catalogue, profile, None, typed, cache_dir, download), {}
    for kind in content["takes"]:
        if kind not in ANNOTATIONS:
            raise unknown(f"kind of label in method/{method}.yaml:", kind, ANNOTATIONS)
        cell = composer.cell("fashion_mini", ANNOTATIONS[kind], method, 0, small)
        cells[kind] = replace(cell, dataset=BARS)
    composer.check_overrides_matched([])
    return cells


class _StopAt7(StopRequest):
    """Has a run save at step 7 of a stage, and then stops it as Ctrl-C would."""

    def __init__(self) -> None:
        self.seen: list[tuple[str, int]] = []

    @property
    def requested(self) -> bool:
        return bool(self.seen) and self.seen[-1][1] == 6

    def on_progress(self, stage: str, done: int, total: int) -> None:
        self.seen.append((stage, done))
        if done == 7:
            raise _StopError


class _StopError(BaseException):
    """As Ctrl-C does, it passes the handlers that record a failure."""


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UserError(otherwise)


class Trial:
    """The checks of one cell. Each raises a UserError if it fails. Runs go under `scratch`."""

    def __init__(
        self, cell: Cell, site: Site, takes: Collection[str], scratch: Path, device: str = "cpu"
    ) -> None:
        self.cell, self._takes, self._scratch = cell, set(takes), scratch
        exact = site.deterministic or device != "cpu"  # A GPU resumes exactly only in this mode.
        site = replace(site, world_size=1, launcher={}, typed_launcher={})
        self._site = replace(site, device=device, deterministic=exact)
        self._data = build_data(cell, site.data_dir, site)
        self._labels = build_labels(cell, self._data)

    @torch.no_grad()
    def its_network_fits(self) -> None:
        """The weights are disturbed first, since layers that start at zero would hide any fault."""
        shape, true = self._data.image_shape, torch.from_numpy(self._data.train.labels)
        method = build_method(self.cell, self._labels, shape, true, self._site)
        if not (isinstance(method, DiffusionMethod) and method.can_predict):
            return  # Only the diffusion classifier asks for several conditions.
        with seeded(0):
            for weights in (network := method.denoiser.network.train()).parameters():
                weights.add_(torch.randn_like(weights), alpha=0.1)
            conditions = torch.eye(method.num_classes)[[0, 0, 1]].expand(2, -1, -1)
            output = network(torch.randn(2, *shape), torch.tensor([-0.3, 0.1]), conditions)
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        _require(
            found == (2, 3, *shape),
            f"for 2 images with 3 conditions each, it must return {(2, 3, *shape)}, not {found}",
        )
        first, again, other = output.unbind(dim=1)
        _require(
            (first - again).abs().max() <= 1e-4 * first.abs().max(),
            "an image's conditions must share their dropout masks, or the logits would measure the "
            "masks. Use delta_core.networks.dropout.shared_dropout",
        )
        _require(not torch.equal(first, other), "its output must depend on the condition")

    def runs_to_the_end(self) -> None:
        _require(self._result["metrics"], "it must predict, or sample, or both")
        _require(self._result["labels_sha256"] == self._labels.sha256(), "it changed its labels")
        folder = RunFolder(self._straight.parent.parent, self.cell)
        _require(folder.state() == "done", "its result does not count as its cell's")
        stored_id = self._reopened.cell.evaluation_id
        _require(stored_id == self.cell.evaluation_id, "its run opens with other settings")

    def each_loss_term_has_a_gradient(self) -> None:
        data, labels, train = self._data, self._labels, self._data.train
        true = torch.from_numpy(train.labels)
        method = build_method(self.cell, labels, data.image_shape, true, self._site)
        _require(method.takes == self._takes, "`takes` differs between its class and its YAML file")
        images, trained = torch.from_numpy(train.images), []
        for stage in method.earlier_stages().values():
            trained += _trained(stage.method.train(), stage_batches(stage, images, labels))
        trained += _trained(method.train(), build_batches(self.cell, images, labels, method))
        wanted = sorted(id(weights) for weights in method.parameters() if weights.requires_grad)
        _require(sorted(map(id, trained)) == wanted, "its optimisers must hold each weight once")

    def resumes_exactly(self) -> None:
        """It is stopped at step 7, and once in each earlier stage that takes steps."""
        if self.cell.method.declares.is_non_iterative:
            return
        site, steps, result = self._in("resumed"), self.cell.training.steps, self._result
        stages = self._reopened.method.earlier_stages().values()
        seen = (stop := _StopAt7()).seen
        for _ in range(1 + sum(bool(stage.method.optimisers()) for stage in stages)):
            with suppress(_StopError):
                run_cell(self.cell, site, stop.on_progress, stop)
        _require(seen[-1] == ("training", 7), "each stage must have more than 7 steps")
        _require(len(set(seen)) == len(seen), "an earlier stage did not carry on where it stopped")
        torch.manual_seed(123)
        resumed = run_cell(self.cell, site, lambda stage, done, _: seen.append((stage, done)))
        done = [done for stage, done in seen if stage == "training"]
        _require(done == list(range(1, steps + 1)), "it did not carry on from its checkpoint")
        _require(
            _state(resumed) == _state(self._straight)
            and read_result(resumed)["metrics"] == result["metrics"],
            "a resumed run ends differently. Keep all state in parameters and buffers, and draw "
            "randomness from step.generator",
        )

    def ignores_the_true_labels(self) -> None:
        data, rng, site = self._data, np.random.default_rng(1), self._in("scrambled")
        train, test = (Split(x.images, rng.permutation(x.labels)) for x in (data.train, data.test))
        data, honest = replace(data, train=train, test=test), self._result
        prepared = prepare(self.cell, site, data, first_device(site.device), labels=self._labels)
        scrambled = read_result(run_cell(self.cell, site, prepared=prepared))
        changed = scrambled["weights_sha256"] != honest["weights_sha256"]
        is_oracle = "label_is_right" in keyword_only(locate("method", self.cell.method.target))
        _require(changed == is_oracle, "its weights must depend on the weak labels and seed alone")
        if len(honest["metrics"]) > 1:  # A classifier alone may always name the same class.
            _require(scrambled["metrics"] != honest["metrics"], "scrambling changed no metric")

    @cached_property
    def _straight(self) -> Path:
        return run_cell(self.cell, self._in("straight"))

    @cached_property
    def _reopened(self) -> StoredRun:
        return open_run(self._straight.parent, self._site, torch.device("cpu"))

    @property
    def _result(self) -> dict[str, Any]:
        return read_result(self._straight)

    def _in(self, name: str) -> Site:
        return replace(self._site, results_dir=self._scratch / name)


CHECKS: list[Callable[[Trial], None]] = [
    Trial.its_network_fits,
    Trial.runs_to_the_end,
    Trial.each_loss_term_has_a_gradient,
    Trial.resumes_exactly,
    Trial.ignores_the_true_labels,
]


def _trained(method: Method, batches: Batches) -> list[Tensor]:
    method.before_training(partial(encode, images=batches.images), batches.labels, seed=0)
    if not (optimisers := method.optimisers()):
        return []
    trained = [x for one in optimisers for group in one.param_groups for x in group["params"]]
    for index in range(11):  # Step 11 is past the warm-ups, and before PENCIL drops a term.
        train_step(method, optimisers, batches.at(index), Step(index, 20))
    for name, term in method.losses(batches.at(11), Step(11, 20)).terms.items():
        _require(term.requires_grad, f"the term `{name}` does not depend on any weight")
        gradients = torch.autograd.grad(term, trained, retain_graph=True, materialize_grads=True)
        size = float(sum(gradient.norm() for gradient in gradients))
        _require(1e-6 < size < math.inf, f"`{name}` has a gradient of {size:g} at step 11 of 20")
    return trained


def _state(result_path: Path) -> str:
    return tensors_sha256(load_tensors(newest_first(result_path.parent)[0])[0])
