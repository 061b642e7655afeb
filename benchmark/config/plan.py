"""What each command's arguments ask for: its cells, its site and its options."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmark.config.arguments import DEFAULT_PROFILE, Arguments, Request
from benchmark.config.cell import Cell, Component
from benchmark.config.composer import Composer
from benchmark.config.grids import Grid, Triple, compatible, expand, load_grid, select
from benchmark.config.metadata import as_component, is_folder
from benchmark.config.placement import Host, place
from benchmark.config.rendering import renderers_of
from benchmark.config.settings import (
    as_list,
    as_names,
    coerce,
    home_expanded,
    require_choice,
    require_count,
)
from benchmark.config.site import UNUSED, Site
from benchmark.config.swept import typed_axes
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

MULTIRUN_DEFAULTS = {"annotation": "random", "method": "delta"}  # These are the demo's.
PAPER_DATASETS = (
    *("fashion_mnist", "cifar10", "cifar100", "imagenette"),
    *("cifar10n", "cifar100n", "plcifar10"),
)


@dataclass(frozen=True)
class Plan:
    name: str
    grid: Grid
    cells: list[Cell]
    site: Site
    notes: list[str]  # They tell the user what was chosen for them.
    dry_run: bool = False
    format: str = "text"
    # These are left out if their files are missing.
    optional_datasets: frozenset[str] = frozenset()
    wait: bool = False
    confirm: bool = True
    cancel: bool = False
    writes_report: bool = True
    for_want_of_slurm: bool = False  # It would have gone to SLURM, had a controller answered.
    spare_extractor: Component | None = None  # It replaces a default extractor that cannot be had.
    shows_results: bool = True

    def with_renderers(self) -> "Plan":
        """List the renderers that its cells wait for among them."""
        return replace(self, cells=[*renderers_of(self.cells), *self.cells])


def plan_cell(arguments: Arguments) -> tuple[Cell, Site]:
    request = Request(arguments)
    site, dataset = request.site(), request.name("dataset")
    annotation, method = request.required_name("annotation"), request.required_name("method")
    seed = request.take("seed", 0)
    require_count("seed", seed, least=0)
    composer = request.composer(DEFAULT_PROFILE)
    dataset = dataset or request.required_name("dataset", composer.substitute)
    cell = composer.cell(dataset, annotation, method, seed)
    composer.check_overrides_matched(request.keys)
    return cell, request.with_all_cores(site) if composer.all_cores else site


def plan_runs(arguments: Arguments) -> Plan:
    """Plan `train`'s cell. With Hydra's -m, each combination of the listed values gets a cell."""
    values = (MULTIRUN_DEFAULTS if arguments.multirun else {}) | arguments.values
    if "dry_run" in values:
        raise UserError("train has no dry run. Try: delta-bench sweep +grid=all dry_run=true")
    wait, confirm = (coerce(True, key, values.pop(key, True)) for key in ("wait", "confirm"))
    axes = {key: values[key] for key in arguments.swept if arguments.multirun and key in values}
    planned = []
    for choice in product(*axes.values()):
        chosen = values | dict(zip(axes, choice, strict=True))
        planned.append(plan_cell(replace(arguments, values=chosen)))
        values = {key: x for key, x in values.items() if key not in UNUSED}  # One warning will do.
    if not planned:
        raise UserError("an empty range leaves nothing to run")
    site = planned[0][1]
    if any(other != site for _, other in planned):
        raise UserError("-m sweeps the settings of cells, not of the machine or the launcher")
    cells = list({cell.evaluation_id: cell for cell, _ in planned}.values())
    unnamed = [f"{k}={v}" for k, v in MULTIRUN_DEFAULTS.items() if k not in arguments.values]
    notes = [f"Profile {', '.join(dict.fromkeys(cell.profile for cell in cells))}."]
    notes += [f"By default, {' and '.join(unnamed)}."] if unnamed else []
    options: dict[str, Any] = {"wait": wait, "confirm": confirm, "writes_report": False}
    options["spare_extractor"] = _spare_extractor(arguments)
    return Plan("multirun", Grid("Runs"), cells, site, notes, **options)


def plan_grid(
    arguments: Arguments, default_grid: str | None = None, host: Host | None = None
) -> Plan:
    """Without a `host`, the plan is that of a machine with no SLURM."""
    return compose_grid(arguments, default_grid, host)[0]


def compose_grid(
    arguments: Arguments, default_grid: str | None, host: Host | None
) -> tuple[Plan, Composer]:
    """Return the plan, and the composer that can make its cells again with other settings."""
    request = Request(arguments)
    site, name = request.site(), request.required_name("grid", default_grid)
    switches = {"wait": False, "confirm": True, "cancel": False}
    options = {key: request.take(key, default) for key, default in switches.items()}
    dry_run, output_format = request.take("dry_run", False), request.take("format", "text")
    require_choice("format", output_format, "text", "json")
    seeds = _seeds(request.take("seeds"))
    filters = [
        listed_names(key, request.take(key)) for key in ("datasets", "annotations", "methods")
    ]
    dataset, annotation = request.name("dataset"), request.name("annotation")
    grid = load_grid(request.catalogue, name)
    if "review_images" not in arguments.values:
        site = replace(site, review_images=site.review_images or grid.review_images)
    if annotation:
        grid = replace(grid, blocks=[replace(x, annotations=[annotation]) for x in grid.blocks])
    scheduler = site.scheduler if request.names_a_place else None
    placed = place(request.name("profile", grid.profile), scheduler, host or Host())
    commas = [key for key in arguments.swept if key in request.rest and key != "extractor"]
    swept = {key: request.rest.pop(key) for key in commas}
    site, composer = replace(site, scheduler=placed.scheduler), request.composer(placed.profile)
    site = request.with_all_cores(site) if composer.all_cores else site

    substitute, grid = dataset or composer.substitute, grid.under(placed.profile)
    triples = expand(grid.blocks, composer, substitute)
    triples, refused = compatible(triples, composer, filters[2]) if annotation else (triples, [])
    triples = select(triples, composer, *filters)
    if swept:
        unswept = _composed(composer, triples, grid, substitute, filtered=True)
        grid = grid.varying(typed_axes(swept, unswept, request.catalogue))
    composed = _composed(composer, triples, grid, substitute, any(filters) or bool(swept))
    cells = [replace(cell, seed=seed) for seed in seeds for cell in composed]
    composer.check_overrides_matched(request.keys, swept)

    notes = [placed.note]
    if refused:
        notes.append(
            f"Left out, as they need other labels or side information: {', '.join(refused)}."
        )
    replaced = [d for block in grid.blocks if block.substitute for d in block.datasets]
    if substitute and (others := [d for d in dict.fromkeys(replaced) if d != substitute]):
        notes.append(f"{substitute} stands in for {', '.join(others)}.")
    # A profile with a substitute runs offline, also in a grid that has people's labels beside it.
    used = frozenset(cell.dataset.name for cell in cells)
    optional = used - {substitute} if composer.substitute and substitute in used else frozenset()
    options["for_want_of_slurm"] = placed.for_want_of_slurm
    options["spare_extractor"] = _spare_extractor(arguments)
    plan = Plan(name, grid, cells, site, notes, dry_run, output_format, optional, **options)
    return plan, composer


def plan_data(arguments: Arguments) -> tuple[list[Cell], Site]:
    """Plan a cell for each dataset to look at. By default it has the labels that it came with."""
    request = Request(arguments)
    site, dataset, annotation = request.site(), request.name("dataset"), request.name("annotation")
    seed = request.take("seed", 0)
    require_count("seed", seed, least=0)
    is_own = dataset and is_folder(request.catalogue.load("dataset", dataset))
    composer, cells = request.composer(DEFAULT_PROFILE if is_own else "paper"), []
    # Weights alone need some images to be tried on, and these are always here.
    unnamed = ("fashion_mini",) if "extractor" in arguments.values else PAPER_DATASETS
    for name in (dataset,) if dataset else unnamed:
        own = "real" if "given_kind" in request.catalogue.load("dataset", name) else "clean"
        cells.append(composer.cell(name, annotation or ("given" if is_own else own), "naive", seed))
    composer.check_overrides_matched(request.keys)
    return cells, site


def plan_report(
    arguments: Arguments, defaults: Mapping[str, Any] | None = None
) -> tuple[Site, list[Path], dict[str, Any]]:
    """Return the site, the folders of results, and `profile` with the command's own settings."""
    request = Request(arguments)
    typed = str(request.rest.get("results_dir", ""))
    folders = [] if home_expanded(typed).is_dir() else _listed_folders(typed)
    request.rest |= {"results_dir": str(folders[0])} if folders else {}
    site, defaults = request.site(), {"profile": None, **(defaults or {})}
    values = {key: request.take(key, default) for key, default in defaults.items()}
    _refuse(request.rest, ["results_dir", "reports_dir", "site", *defaults])
    return site, folders or [site.results_dir], values


def _listed_folders(typed: str) -> list[Path]:
    """Read a,b or [a,b]. A mistyped name would silently take its runs out of a comparison."""
    if "," not in typed and not typed.startswith("["):
        return []
    folders = [home_expanded(name.strip()) for name in typed.strip("[]").split(",")]
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"results_dir lists {folder}, which is not a folder")
    return folders


def plan_outside(
    arguments: Arguments, defaults: Mapping[str, Any]
) -> tuple[Cell, Site, dict[str, Any]]:
    """Plan the cell that other people's code works on, and read the command's own settings."""
    typed = defaults.keys() & arguments.values.keys()
    own = dict(defaults) | {key: coerce(defaults[key], key, arguments.values[key]) for key in typed}
    rest = {key: x for key, x in arguments.values.items() if key not in defaults}
    if stray := [
        key for key in rest if key.partition(".")[0] in ("method", "render", "autoencoder")
    ]:
        raise UserError(f"no method runs here, so leave out {stray[0]}")
    is_quick = "profile" not in rest and rest.get("dataset", "fashion_mini") == "fashion_mini"
    usual = {"method": "naive", "profile": DEFAULT_PROFILE if is_quick else "latent"}
    return *plan_cell(replace(arguments, values=usual | rest)), own


def _composed(
    composer: Composer, triples: list[Triple], grid: Grid, substitute: str | None, filtered: bool
) -> list[Cell]:
    """Compose the cells. One that lacks a varied setting, or has it typed, appears once."""
    cells = [
        composer.cell(*triple, 0, varied)
        for triple in triples
        for varied in grid.variations(triple, substitute)
    ]
    keys = [key for block in grid.blocks for key in block.vary]
    for key in [] if filtered else keys:
        if not any(key in cell.overrides for cell in cells):
            raise UserError(f"the grid varies {key}, which none of its cells has")
    return list({cell.evaluation_id: cell for cell in cells}.values()) if keys else cells


def _spare_extractor(arguments: Arguments) -> Component | None:
    if any(key.startswith(("extractor", "inception_file")) for key in arguments.values):
        return None
    return as_component("none", Catalogue().load("extractor", "none"))


def _refuse(keys: Iterable[str], known: list[str]) -> None:
    for key in keys:
        raise unknown("setting", key, known)


def _seeds(value: Any) -> list[int]:
    seeds = [0] if value is None else as_list(value)
    if not seeds:
        raise UserError("seeds=[] leaves nothing to run")
    for seed in seeds:
        require_count("each seed", seed, least=0)
    return list(dict.fromkeys(seeds))


def listed_names(key: str, value: Any) -> list[str]:
    if value == []:
        raise UserError(f"{key}=[] leaves nothing to run")
    return as_names(value)


def plan_inference(
    arguments: Arguments, defaults: Mapping[str, Any]
) -> tuple[Path, Site, dict[str, Any]]:
    """Return the run's folder, the site, and a value for each of the command's own settings."""
    request = Request(arguments)
    site, run = request.site(), request.take("run")
    values = {key: request.take(key, default) for key, default in defaults.items()}
    _refuse(request.rest, ["run", *defaults, "device", "threads"])
    if run is None:
        raise UserError("name a run's folder: run=results/NAME")
    if not (folder := home_expanded(run)).exists():
        raise UserError(f"run={folder} does not exist")
    folder = folder.parent if folder.is_file() else folder
    return folder, request.with_all_cores(site) if _is_pretrained(folder) else site, values


def _is_pretrained(run: Path) -> bool:
    """A damaged run counts as not pretrained. Opening it will say what is wrong."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        for path in filter(Path.exists, (run / "settings.json", run / "result.json")):
            return "pretrained" in json.loads(path.read_bytes())["display"]["method"]
    return False
