"""Finding the stored run that a `train` command means, so that it carries on."""

import logging
from dataclasses import replace

from benchmark.config.arguments import Arguments
from benchmark.config.cell import Cell
from benchmark.config.grids import Grid
from benchmark.config.plan import Plan, plan_inference, plan_runs
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError
from benchmark.runs.folder import RunFolder
from benchmark.runs.migrations import earlier_versions
from benchmark.runs.records import SETTINGS, DamagedResultError, read_cell

log = logging.getLogger(__name__)


def plan_training(arguments: Arguments) -> Plan:
    """Plan the run in `run=DIR`, or else the cells whose settings are typed."""
    if "run" in arguments.values:
        return _plan_stored(arguments)
    plan = plan_runs(arguments)
    return replace(plan, cells=[_unfinished(cell, plan) or cell for cell in plan.cells])


def _plan_stored(arguments: Arguments) -> Plan:
    """Only the machine's settings may be typed. All others come from the folder."""
    folder, site, options = plan_inference(arguments, {"wait": True, "confirm": True})
    folder = folder.resolve()
    try:
        cell = read_cell(folder / SETTINGS)
    except FileNotFoundError as error:
        raise UserError(
            f"{folder} has no {SETTINGS}.\n"
            "Name one run's folder, or resume it by typing the settings that it was started with."
        ) from error
    except DamagedResultError as error:
        raise UserError(f"{error}. Type the settings that it was started with.") from error
    catalogue, site = Catalogue(arguments.config_dir), replace(site, results_dir=folder.parent)
    is_trained = RunFolder(folder.parent, cell).was_evaluated()
    if not is_trained and cell.method.name in catalogue.names("method"):
        cell = _finished_by(catalogue.load("method", cell.method.name).get("version"), cell)
    notes = [f"Profile {cell.profile}."]
    return Plan("run", Grid("Runs"), [cell], site, notes, writes_report=False, **options)


def _unfinished(cell: Cell, plan: Plan) -> Cell | None:
    """Find a run with these settings that is unfinished, and of an earlier version."""
    if not RunFolder(plan.site.results_dir, cell).path.exists():
        for earlier in earlier_versions(cell):
            folder = RunFolder(plan.site.results_dir, earlier)
            if any(folder.path.glob("checkpoint-*")) and not folder.was_evaluated():
                return _finished_by(cell.method.version, earlier)
    return None


def _finished_by(version: object, cell: Cell) -> Cell:
    """A run that two versions of a method have trained is neither's, so its row says so."""
    if version == cell.method.version:
        return cell
    log.warning(
        "%s was started by version %s of its method, and version %s now finishes it. Tables mark "
        "such a run. For a run of one version, name another results_dir.",
        *(cell.title, cell.method.version, version),
    )
    return replace(cell, overrides=cell.overrides | {"method.finished_by_version": version})
