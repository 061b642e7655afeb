"""What the commands that time a machine are asked for."""

from dataclasses import dataclass

from benchmark.config.arguments import Arguments, Request
from benchmark.config.cell import Cell
from benchmark.config.composer import Composer
from benchmark.config.declarations import Declarations
from benchmark.config.plan import listed_names
from benchmark.config.settings import require_choice, require_count
from benchmark.config.site import Site
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

TIMED = {"edm": "clean", "delta_fast": "sym40", "delta": "sym40"}


@dataclass(frozen=True)
class SpeedPlan:
    stepped: dict[int, list[Cell]]  # The key is the number of classes, and plain EDM comes first.
    classifying: list[Cell]
    site: Site
    parts: list[str]
    rounds: int
    format: str
    batch_was_typed: bool


def plan_speed(arguments: Arguments) -> SpeedPlan:
    """Steps are timed on the profile's network. Classifying needs training, so it uses `quick`."""
    request = Request(arguments)
    site, usual = request.site(), ["steps", "loop", "classifier"]
    parts = listed_names("parts", request.take("parts")) or usual
    rounds, output_format = request.take("rounds", 3), request.take("format", "text")
    for part in parts:
        require_choice("each of parts", part, *usual, "throughput")
    require_count("rounds", rounds)
    require_choice("format", output_format, "text", "json")
    composer = request.composer("paper")
    shorter = {k: x for k, x in request.rest.items() if k.startswith(("steps", "evaluation."))}
    quick = Composer(request.catalogue, "quick", None, shorter)
    stepped = {
        classes: [composer.cell(dataset, TIMED[name], name, 0) for name in [*TIMED][:count]]
        for classes, dataset, count in [(10, "cifar10", 3), (100, "cifar100", 2)]
    }
    study = {"evaluation.study": "schedules"}
    timed = [quick.cell("fashion_mini", "sym40", x, 0, study) for x in ("delta", "delta_fast")]
    composer.check_overrides_matched(request.keys)
    return SpeedPlan(
        stepped, timed, site, parts, rounds, output_format, "batch_size" in request.rest
    )


@dataclass(frozen=True)
class GpuReportPlan:
    timed: dict[str, list[Cell]]  # The key is the type of device, and DELTA comes first.
    methods: list[str]
    site: Site
    minutes: float


def plan_gpu_report(arguments: Arguments) -> GpuReportPlan:
    """The timed cells take no settings, so that all machines' reports can be compared."""
    request, catalogue = Request(arguments), Catalogue()
    site, minutes = request.site(), request.take("minutes", 8.0)
    if not 0 < minutes <= 24 * 60:
        raise UserError(f"minutes must be above 0 and at most a day's, not {minutes}")
    declared = {x: Declarations.of(catalogue.load("method", x)) for x in catalogue.names("method")}
    offline = [name for name, declares in declared.items() if not declares.models]
    methods = listed_names("methods", request.take("methods")) or offline
    for name in methods:
        require_choice("each of methods", name, *offline)
    for key in request.rest:
        raise unknown("setting", key, request.keys)
    timed = {}
    for device, profile in {"cuda": "paper", "cpu": "quick"}.items():
        composer = Composer(catalogue, profile, None, {})
        timed[device] = [composer.cell("cifar10", TIMED[x], x, 0) for x in reversed(TIMED)]
    return GpuReportPlan(timed, methods, site, minutes)
