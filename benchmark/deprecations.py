"""Released names that have since changed. Each still works, and a warning gives the new one.

To move or rename something public, add a line to the right table. Names leave out `benchmark.`.
"""

import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Each module, and the old ones whose contents it took over.
MODULES = {
    "config.arguments": "planning.arguments planning.request",
    "config.cell": "planning.cell planning.stages",
    "config.composer": "planning.composer",
    "config.conditional_defaults": "planning.adjustments",
    "config.cost": "planning.work",
    "config.flops": "planning.flops",
    "config.grids": "planning.grids",
    "config.metadata": "planning.declarations planning.label_kinds",
    "config.placement": "planning.placement",
    "config.plan": "planning.plan planning.using",
    "config.settings": "planning.studies planning.settings",
    "config.site": "planning.launcher",
    "config.yaml_files": "planning.catalogue planning.side_information",
    "datasets.cache": "tensor_cache datasets.features",
    "datasets.cifar": "datasets.human_labels datasets.pickles",
    "datasets.downloads": "downloads",
    "datasets.folder": "planning.own_data",
    "datasets.image_set": "datasets.originals",
    "datasets.importing.dataset": "folders.collection",
    "datasets.importing.images": "folders.listing folders.squares",
    "datasets.importing.label_table": "folders.label_table folders.spelling",
    "datasets.importing.labels": "folders.classes folders.entries",
    "datasets.importing.problems": "folders.limits folders.findings",
    "datasets.loading": "datasets.given datasets.summary",
    "evaluation.classifier_ablations": "training.studies",
    "evaluation.contact_sheets": "training.sheets",
    "evaluation.evaluate": "training.evaluate",
    "evaluation.extractors": (
        "metrics.extractor metrics.dinov2 metrics.feature_cache metrics.judge metrics.linear_judge"
    ),
    "evaluation.inception": "metrics.inception",
    "evaluation.inference": "training.shards training.calls",
    "evaluation.label_review": (
        "evaluation.labels_page evaluation.label_summary training.label_review"
    ),
    "evaluation.metrics": "metrics.scores metrics.frechet metrics.neighbours training.measurable",
    "evaluation.saved_model": "training.keepsakes training.using",
    "files": "csv_text runs.locks",
    "launch.dispatch": "execution.dispatch execution.here execution.on_slurm execution.checks",
    "launch.method_checks": "checking.bars checking.cases checking.trial",
    "launch.pool": "scheduling.pool scheduling.worker",
    "launch.preflight": "training.disk training.cpu_time scheduling.preflight",
    "launch.run_cell": "training.run training.reuse",
    "launch.slurm.code_snapshot": "submitting.freeze",
    "launch.slurm.job": "submitting.signals submitting.tasks",
    "launch.slurm.monitor": "execution.surroundings submitting.follow execution.cancelling",
    "launch.slurm.resources": "slurm.partitions submitting.resources",
    "launch.slurm.sbatch": "submitting.sbatch",
    "launch.slurm.submit": "submitting.lanes submitting.submit",
    "launch.speed_benchmark": "timing.figures timing.steps",
    "reporting.captions": "reporting.caption",
    "reporting.claims": "reporting.intervals reporting.claims_page",
    "reporting.figures": "reporting.pictures",
    "reporting.formats": "reporting.markdown",
    "reporting.full_report": (
        "reporting.contents reporting.review reporting.page reporting.document"
    ),
    "reporting.grid_report": "reporting.paper_tables reporting.report execution.ending",
    "reporting.layout": "reporting.pivot",
    "reporting.missing_cells": "reporting.gathering",
    "reporting.paper_numbers": "reporting.quoted",
    "reporting.plots": "reporting.drawing reporting.exhibits",
    "reporting.status_table": "reporting.states reporting.costs",
    "reporting.table": "reporting.labels reporting.schedules",
    "runs.folder": "runs.result_file",
    "runs.progress": "runs.pause",
    "runs.slurm_jobs": "slurm.client slurm.queue runs.jobs",
    "runs.status": "runs.survey runs.endings",
    "terminal": "units",
    "training.loop": "training.log",
    "training.runtime": "training.provenance training.micro_batch training.fallbacks",
}
# The names that did not simply go with their module.
NAMES = {
    "downloads.Published": "datasets.downloads.RemoteFile",
    "downloads.file_digest": "files.file_digest",
    "execution.checks.checked": "launch.dispatch.check_plan",
    "files.naming": "files.errors_naming",
    "folders.squares.Squares": "datasets.importing.images.DecodedImages",
    "folders.squares.cached_squares": "datasets.importing.images.decode_images_cached",
    "folders.squares.squares": "datasets.importing.images.decode_images",
    "planning.declarations.is_at_once": "config.metadata.is_non_iterative",
    "planning.flops.Tally": "config.flops.FlopCount",
    "planning.grids.taking": "config.grids.compatible",
    "planning.own_data.LOADER": "config.metadata.FOLDER_LOADER",
    "planning.own_data.is_folder": "config.metadata.is_folder",
    "planning.placement.Surroundings": "config.placement.Host",
    "planning.settings.Site": "config.site.Site",
    "planning.settings.like": "config.settings.coerce",
    "planning.settings.usable_cores": "config.site.usable_cores",
    "planning.using.plan_use": "config.plan.plan_inference",
    "reporting.claims_page.CSV_COLUMNS": "reporting.claims.CLAIM_COLUMNS",
    "reporting.claims_page.as_csv": "reporting.claims.claims_csv",
    "reporting.claims_page.details": "reporting.claims.claim_details",
    "reporting.claims_page.summaries": "reporting.claims.claim_summaries",
    "reporting.exhibits.exhibit_figures": "reporting.plots.method_figures",
    "reporting.formats.csv_text": "files.csv_text",
    "reporting.formats.latex_text": "reporting.latex_escapes.latex_text",
    "reporting.gathering.Gathered": "reporting.missing_cells.GridRuns",
    "reporting.gathering.Gatherer": "reporting.missing_cells.GridMatcher",
    "reporting.gathering.command": "reporting.missing_cells.sweep_command",
    "reporting.labels.split": "reporting.table.split_runs",
    "reporting.paper_tables.home": "reporting.results.section_of",
    "reporting.results.typed": "reporting.results.format_override",
    "reporting.schedules.LABELS": "reporting.table.SCHEDULE_LABELS",
    "runs.endings.Ending": "runs.status.JobExit",
    "runs.locks.QUEUES": "runs.status.QUEUES",
    "runs.locks.announcing_queue": "runs.status.announcing_queue",
    "runs.locks.holding": "files.file_lock",
    "runs.locks.queued_ids": "runs.status.queued_ids",
    "runs.pause.NO_PAUSE": "runs.progress.NEVER_STOP",
    "runs.pause.Pause": "runs.progress.StopRequest",
    "runs.survey.Standing": "runs.status.CellStatus",
    "runs.survey.survey": "runs.status.read_statuses",
    "terminal.agrees": "terminal.confirm",
    "training.build.build_data": "datasets.loading.build_data",
    "training.build.build_extractor": "evaluation.extractors.build_extractor",
    "training.build.build_labels": "datasets.loading.build_labels",
    "training.build.load_data": "datasets.loading.load_data",
    "training.calls.Caller": "evaluation.inference.Predictor",
    "training.checkpoints.Bookmark": "training.checkpoints.TrainingState",
    "training.evaluate.JUDGE_SIDE": "evaluation.extractors.JUDGE_SIDE",
    "training.evaluate.PASSES_A_CALL": "evaluation.inference.PASSES_A_CALL",
    "training.evaluate.PIXELS_A_CALL": "evaluation.inference.PIXELS_A_CALL",
    "training.evaluate.passes_a_call": "evaluation.inference.inference_batch_size",
    "training.fallbacks.step_somehow": "training.runtime.step_with_fallbacks",
    "training.keepsakes.Finished": "evaluation.saved_model.FinishedRun",
    "training.keepsakes.keep": "evaluation.saved_model.save_model",
    "training.loop.OnProgress": "runs.progress.OnProgress",
    "training.loop.train": "launch.run_cell.train_cell",
    "training.reuse.take_over": "launch.run_cell.reuse_weights",
    "training.run.Prepared": "launch.preflight.Prepared",
    "training.run.prepare": "launch.preflight.prepare",
    "training.studies.as_received": "evaluation.classifier_ablations.add_input_noise",
    "training.using.Trained": "evaluation.saved_model.TrainedModel",
}
# Arguments and attributes, as (old, new), and the functions and classes that have them.
ARGUMENTS = {
    ("around", "host"): "config.placement.place config.plan.plan_grid",
    ("bookmark", "state"): "training.checkpoints.save_checkpoint",
    ("gathered", "grid_runs"): "reporting.sections.Section",
    ("gatherer", "matcher"): "reporting.full_report.write_review",
    ("site", "options"): "training.checkpoints.checkpoint_interval_seconds",
    ("stand_in", "substitute"): (
        "config.composer.Composer config.grids.Block config.grids.Grid.variations "
        "config.grids.expand"
    ),
    ("standing", "status"): "reporting.grid_report.describe_failure",
    ("standings", "statuses"): (
        "reporting.grid_report.conclude reporting.grid_report.write_grid_report "
        "reporting.status_table.describe"
    ),
}
# Keys in users' YAML files, by config group.
YAML_KEYS = {
    "profile": {"stand_in": "substitute_dataset"},
    "grid": {"stand_in": "substitute"},
    **{group: {"_told_": "_side_information_"} for group in ("method", "stage")},
}
# A cell's ids hash each `_target_`, so one that has moved is still recorded under its first name.
TARGETS = (
    *("datasets.given.as_given", "datasets.given.as_written"),
    *("datasets.human_labels.load_cifar_n", "datasets.human_labels.load_plcifar10"),
    *("metrics.dinov2.load_dinov2", "metrics.extractor.no_extractor"),
    *("metrics.inception.load_inception", "metrics.judge.load_judge"),
)

_PREFIX = "benchmark."
_NEW_MODULE = {old: new for new, olds in MODULES.items() for old in olds.split()}
_OLD_PACKAGES = {old.rpartition(".")[0] for old in _NEW_MODULE}


def new_name(old: str) -> str | None:
    """Of a function, class or constant, given and returned without `benchmark.`."""
    module, _, name = old.rpartition(".")
    return NAMES.get(old) or (f"{_NEW_MODULE[module]}.{name}" if module in _NEW_MODULE else None)


_CURRENT = {_PREFIX + old: f"{_PREFIX}{new_name(old)}" for old in TARGETS}


def current_target(target: str) -> str:
    return _CURRENT.get(target, target)


def hashed_target(target: str) -> str:
    return next((old for old, new in _CURRENT.items() if new == target), target)


def with_current_keys(group: str, content: Any) -> Any:
    """An old key wins over its new one, which a file only gets from the one that it extends."""
    if isinstance(content, list):
        return [with_current_keys(group, item) for item in content]
    if not isinstance(content, dict) or group not in YAML_KEYS:
        return content
    renamed = {new: content.pop(old) for old, new in YAML_KEYS[group].items() if old in content}
    return {key: with_current_keys(group, x) for key, x in content.items()} | renamed


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}", DeprecationWarning, stacklevel=3)


def _moved(module: str, name: str) -> Any:
    """A module's `__getattr__`."""
    if name == "__all__" and module in _NEW_MODULE:
        now = vars(importlib.import_module(_PREFIX + _NEW_MODULE[module]))
        renamed = [old.rpartition(".") for old in NAMES]
        return [x for x in now if x[0] != "_"] + [x for at, _, x in renamed if at == module]
    if not name.startswith("_") and (new := new_name(f"{module}.{name}")):
        where, _, called = (_PREFIX + new).rpartition(".")
        if called in (now := vars(importlib.import_module(where))):
            _warn(f"{_PREFIX}{module}.{name}", _PREFIX + new)
            return now[called]
    raise AttributeError(f"module '{_PREFIX}{module}' has no attribute '{name}'")


def _taking_old_keyword(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if old in kwargs:
            _warn(f"the argument `{old}`", f"`{new}`")
            kwargs[new] = kwargs.pop(old)
        return function(*args, **kwargs)

    return call


def _keep_old_name(module: ModuleType, path: str, old: str, new: str) -> None:
    def attribute(instance: object) -> Any:
        _warn(f"the attribute `{old}`", f"`{new}`")
        return getattr(instance, new)

    inside, _, name = path.rpartition(".")
    owner = getattr(module, inside) if inside else module
    if isinstance(found := getattr(owner, name), type):
        setattr(found, old, property(attribute))
        owner, name = found, "__init__"
    setattr(owner, name, _taking_old_keyword(getattr(owner, name), old, new))


class _GoneLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved, module.__name__.removeprefix(_PREFIX))


class _SourceLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name = module.__name__.removeprefix(_PREFIX)
        vars(module)["__getattr__"] = partial(_moved, name)
        for (old, new), paths in ARGUMENTS.items():
            for path in [path for path in paths.split() if path.startswith(f"{name}.")]:
                _keep_old_name(module, path.removeprefix(f"{name}."), old, new)


class _Finder(MetaPathFinder):
    """Makes up the modules that are gone, and gives the others their old names as they load."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (name := fullname.removeprefix(_PREFIX)) == fullname:
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec and spec.origin:  # with none, it is a folder that an old __pycache__ keeps alive
            if spec.submodule_search_locations is None and type(spec.loader) is SourceFileLoader:
                spec.loader = _SourceLoader(fullname, spec.origin)
            return spec
        if name in _NEW_MODULE or name in _OLD_PACKAGES:
            return ModuleSpec(fullname, _GoneLoader(), is_package=name in _OLD_PACKAGES)
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
