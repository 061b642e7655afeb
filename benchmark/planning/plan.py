"""What each command's arguments ask for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmark.errors import UserError, unknown
from benchmark.planning.arguments import Arguments
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.cell import Cell
from benchmark.planning.composer import Composer
from benchmark.planning.grids import Grid, as_names, expand, load_grid, select
from benchmark.planning.settings import Site, as_list, like, require_choice, require_count

DEFAULT_PROFILE = "quick"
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
    notes: list[str]  # choices made on the user's behalf
    absent_datasets: list[str]
    dry_run: bool
    format: str
    optional_datasets: frozenset[str] = frozenset()  # left out if their files cannot be had


class _Request:
    """Hands out a command's own arguments. What is left over overrides the cells' settings."""

    def __init__(self, arguments: Arguments) -> None:
        self.catalogue = Catalogue(arguments.config_dir)
        self.rest = dict(arguments.values)
        self.keys: list[str] = []

    def take(self, key: str, default: Any = None) -> Any:
        self.keys.append(key)
        return like(default, key, self.rest.pop(key)) if key in self.rest else default

    def name(self, group: str, default: str | None = None) -> str | None:
        """The chosen file of a config group."""
        chosen = self.take(group)
        if chosen is None:
            return default
        if isinstance(chosen, list):
            raise UserError(f"{group}= takes one name, not {chosen}")
        self.catalogue.load(group, str(chosen))
        return str(chosen)

    def required_name(self, group: str, default: str | None = None) -> str:
        if (chosen := self.name(group, default)) is None:
            key = "+grid" if group == "grid" else group
            raise UserError(f"add {key}=NAME, out of: {', '.join(self.catalogue.names(group))}")
        return chosen

    def site(self) -> Site:
        name = self.required_name("site", "local")
        defaults = self.catalogue.load("site", "local")
        values = dict(defaults)
        for key, value in self.catalogue.load("site", name).items():
            if key not in defaults:
                raise unknown(f"key in site {name}:", str(key), defaults)
            values[key] = like(defaults[key], key, value)
        self.keys += defaults
        for key in defaults.keys() & self.rest.keys():
            values[key] = like(defaults[key], key, self.rest.pop(key))
        return Site.from_values(values)

    def composer(self, default_profile: str = DEFAULT_PROFILE) -> Composer:
        """Ask for this last: it takes all the arguments that remain."""
        profile, extractor = self.required_name("profile", default_profile), self.name("extractor")
        return Composer(self.catalogue, profile, extractor, self.rest)


def plan_cell(arguments: Arguments) -> tuple[Cell, Site]:
    request = _Request(arguments)
    site, dataset = request.site(), request.name("dataset")
    annotation, method = request.required_name("annotation"), request.required_name("method")
    seed = request.take("seed", 0)
    require_count("seed", seed, least=0)
    composer = request.composer()
    dataset = dataset or request.required_name("dataset", composer.stand_in)
    cell = composer.cell(dataset, annotation, method, seed)
    composer.check_overrides_matched(request.keys)
    return cell, site


def plan_grid(arguments: Arguments, default_grid: str | None = None) -> Plan:
    request = _Request(arguments)
    site, name = request.site(), request.required_name("grid", default_grid)
    dry_run, output_format = request.take("dry_run", False), request.take("format", "text")
    require_choice("format", output_format, "text", "json")
    seeds = _seeds(request.take("seeds"))
    filters = [_filter(key, request.take(key)) for key in ("datasets", "annotations", "methods")]
    dataset = request.name("dataset")
    composer = request.composer()

    grid = load_grid(request.catalogue, name)
    stand_in = dataset or composer.stand_in
    triples, absent = expand(grid.blocks, composer, stand_in)
    triples = select(triples, composer, *filters)
    cells = [composer.cell(*triple, seed) for seed in seeds for triple in triples]
    composer.check_overrides_matched(request.keys)

    why = "" if "profile" in arguments.values else ", the default, since it runs on any machine"
    notes = [f"Profile {composer.profile}{why}."]
    replaced = [d for block in grid.blocks if block.stand_in for d in block.datasets]
    if stand_in and (others := [d for d in dict.fromkeys(replaced) if d != stand_in]):
        notes.append(f"{stand_in} stands in for {', '.join(others)}.")
    # A profile with a stand-in runs offline, also in a grid that has people's labels beside it.
    used = frozenset(cell.dataset.name for cell in cells)
    optional = used - {stand_in} if composer.stand_in and stand_in in used else frozenset()
    return Plan(name, grid, cells, site, notes, absent, dry_run, output_format, optional)


def plan_data(arguments: Arguments) -> tuple[list[Cell], Site]:
    """A cell for each dataset to look at, with the labels that it came with unless told others."""
    request = _Request(arguments)
    site, dataset, annotation = request.site(), request.name("dataset"), request.name("annotation")
    seed = request.take("seed", 0)
    require_count("seed", seed, least=0)
    composer, cells = request.composer("paper"), []
    # Weights alone need some images to be tried on, and these are always here.
    unnamed = ("fashion_mini",) if "extractor" in arguments.values else PAPER_DATASETS
    for name in (dataset,) if dataset else unnamed:
        own = "real" if "given_kind" in request.catalogue.load("dataset", name) else "clean"
        cells.append(composer.cell(name, annotation or own, "naive", seed))
    composer.check_overrides_matched(request.keys)
    return cells, site


def plan_report(arguments: Arguments) -> tuple[Site, str | None]:
    """The site, and the one profile to report if the user names one."""
    request = _Request(arguments)
    site, profile = request.site(), request.take("profile")
    _refuse(request.rest, ["results_dir", "reports_dir", "profile", "site"])
    return site, None if profile is None else str(profile)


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


def _filter(key: str, value: Any) -> list[str]:
    if value == []:
        raise UserError(f"{key}=[] leaves nothing to run")
    return as_names(value)
