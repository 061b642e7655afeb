"""What a YAML file declares about its component, as against its settings, and what fits what."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeAlias

from benchmark.config.cell import (
    NO_EXTRACTOR,
    SPACE_EXTRACTOR,
    STAGE,
    STAGE_HINTS,
    Cell,
    Component,
    stages_in,
)
from benchmark.config.hub import short_name
from benchmark.config.networks import PRETRAINED
from benchmark.config.settings import as_list, flatten, record, require_choice, require_count
from benchmark.config.yaml_files import Catalogue
from benchmark.deprecations import current_target
from benchmark.errors import UserError

HINTS = ("_cost_", "_size_", "_launcher_")  # underscored, so that no user's setting has the name
DECLARATIONS = (
    *("_target_", "label", "position", "remarks", "version"),
    *("kind", "given_kind", "takes", "family", "_side_information_", "_report_", "_check_", *HINTS),
    *("_reuses_", "_after_training_", "_budget_", "_models_", "_samples_", STAGE),
    *("_search_", "_network_"),
)
REQUIRED = {"annotation": ("kind",), "method": ("takes", "version"), "stage": ("version",)}
SECTIONS = ("table1", "table2", "table3", "cond_prior")  # of the report
FURTHER_SECTIONS = ("table2", "table3", "figure2", "figure5")

GIVEN = "given"  # an annotation's kind, standing for that of the labels which its dataset has
MIXED = " and "
AS_WRITTEN = "benchmark.datasets.loading.as_written"
FOLDER_LOADER = "benchmark.datasets.folder.load_folder"
FOLDER_READER = "benchmark.datasets.folder.Reader"

Load: TypeAlias = Callable[[str, str], dict[str, Any]]  # a file's content, by group and name


@dataclass(frozen=True)
class InReport:
    """A method's `_report_`: all that a report knows of it, besides its label and remarks."""

    section: str = "table1"  # the one that is sure to show it
    also_in: Sequence[str] = ("table2", "table3")  # where a method of Table 1 is shown as well
    proposed: bool = False  # it is the method that the paper's claims are about
    control: bool = False  # Table 1's claim is tested against it too
    ours: bool = False  # it is not in the paper
    timing_remark: str = ""  # for Table 5's caption

    def __post_init__(self) -> None:
        require_choice("`section` in `_report_`", self.section, *SECTIONS)
        if isinstance(self.also_in, str | None):
            raise UserError("`also_in` in `_report_` must be a list such as [table2, table3]")
        for section in self.also_in:
            require_choice("each of `also_in` in `_report_`", section, *FURTHER_SECTIONS)


class FolderReader(Protocol):
    """Reads a user's folder while a cell is planned, since its content enters the cell's ids.

    `tree` is the cell's settings so far, and `typed` those that win over them.
    """

    keys: Sequence[str]  # the dataset's settings that say where and how to read

    def label_kinds(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> list[str]: ...

    def describe(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> tuple[dict[str, Any], Callable[[Component], Component]]:
        """The dataset's settings as found, and a function that adds its paths to its component."""


@cache
def built_in_method(target: str) -> tuple[str, dict[str, Any]]:
    """The name and content of the packaged file for a method's class; nothing for a user's class.

    An older result, or a user's own file for a built-in class, may lack what that one declares.
    """
    packaged = Catalogue()
    files = [(name, packaged.load("method", name)) for name in reversed(packaged.names("method"))]
    files.sort(key=lambda file: file[1].get("_report_", {}).get("ours", False))  # the paper's first
    return next((file for file in files if file[1]["_target_"] == target), (target, {}))


def read_declared(catalogue: Catalogue, group: str, name: str) -> dict[str, Any]:
    content = catalogue.load(group, name)
    for key in ("_target_", *REQUIRED.get(group, ())):
        if key not in content:
            raise UserError(f"{group}/{name}.yaml lacks `{key}`")
    if content.get("position") is not None:
        require_count(f"`position` in {group}/{name}.yaml", content["position"], least=0)
    if not isinstance(content.get("remarks", {}), dict):
        raise UserError(f"`remarks` in {group}/{name}.yaml must hold `kind: text` lines")
    for key in (*HINTS, "_budget_", "_check_", "_search_"):
        if not isinstance(content.get(key) or {}, dict):
            raise UserError(f"`{key}` in {group}/{name}.yaml must hold `key: value` lines")
    record(InReport, content.get("_report_") or {}, f"`_report_` in {group}/{name}.yaml")
    content["_target_"] = current_target(content["_target_"])
    if isinstance(content.get("takes"), str):
        content["takes"] = [content["takes"]]
    return content


def settings_in(tree: dict[str, Any]) -> dict[str, Any]:
    """By dotted key, without the declarations."""
    return {key: x for key, x in flatten(tree) if set(key.split(".")).isdisjoint(DECLARATIONS)}


def as_component(name: str, content: dict[str, Any], label_kind: str) -> Component:
    first_kind = label_kind.partition(" ")[0]  # of a mix
    remark, stages = content.get("remarks", {}).get(first_kind), stages_in(content)
    hashed = {key: _arguments(x, STAGE, "_target_", "version") for key, x in stages.items()}
    stage_hints = {STAGE_HINTS: {key: _hints(x) for key, x in stages.items()}} if stages else {}
    side_information = [x.get("_side_information_") for x in (content, *stages.values())]
    shown = {  # these keys are part of result.json
        "told": " and ".join(map(str, filter(None, side_information))),
        "pretrained": _pretrained(content),
        "at_once": is_non_iterative(content),
        "report": content.get("_report_"),
    }
    return Component(
        name=name,
        target=content["_target_"],
        arguments=_arguments(content) | hashed,
        label=str(content.get("label", name)),
        position=content.get("position"),
        version=content.get("version"),
        remark=None if remark is None else str(remark),
        shown={key: value for key, value in shown.items() if value},
        hints=_hints(content) | stage_hints,
        after_training=tuple(map(str, as_list(content.get("_after_training_")))),
    )


def is_non_iterative(method: dict[str, Any]) -> bool:
    """Whether it is fitted in one go, and so takes no training steps."""
    return (method.get("_budget_") or {}).get("steps", 1) is None


def model_settings(method: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Each setting that names a pretrained model, in the method or in one of its stages."""
    parts = (*stages_in(method).values(), method)
    named = [(part, key) for part in parts for key in as_list(part.get("_models_"))]
    network = method.get("network")
    fine_tuned = isinstance(network, dict) and network.get("_target_") == PRETRAINED
    return [*named, (method["network"], "model")] if fine_tuned else named


def _pretrained(method: dict[str, Any]) -> list[str]:
    return [short_name(part[key]) for part, key in model_settings(method)]


def _arguments(content: dict[str, Any], *kept: str) -> dict[str, Any]:
    return {key: x for key, x in content.items() if key not in DECLARATIONS or key in kept}


def _hints(content: dict[str, Any]) -> dict[str, Any]:
    return {key: content[key] for key in HINTS if content.get(key)}


def check_pairing(load: Load, catalogue: Catalogue, annotation: str, dataset: str) -> None:
    labels, images = load("annotation", annotation), load("dataset", dataset)
    kind, given_kind = labels["kind"], images.get("given_kind")
    if labels["_target_"] == AS_WRITTEN and not is_folder(images):
        other = f" For {dataset}'s, write annotation=real." if given_kind else ""
        raise UserError(
            f"annotation {annotation} is your own labels, so it goes with dataset=folder "
            f"dataset.images=DIR (docs/own_data.md), and not with {dataset}.{other}"
        )
    if is_folder(images):
        if kind == GIVEN and labels["_target_"] != AS_WRITTEN:
            raise UserError("for a folder's own labels, write annotation=given")
    elif labels.get("flips") == "${dataset.flips}" and "flips" not in images:
        raise UserError(
            f"annotation {annotation} must know which classes flip. Add `flips: [[0, 1], [2, 3]]`, "
            f"with a [true class, wrong label] for each, to dataset/{dataset}.yaml."
        )
    elif kind == GIVEN and not given_kind:
        having = [x for x in catalogue.names("dataset") if "given_kind" in load("dataset", x)]
        raise UserError(
            f"annotation {annotation} needs a dataset with people's labels, and {dataset} has "
            f"none.\nChoose from: {', '.join(having)}"
        )
    elif given_kind and kind != GIVEN:
        raise UserError(
            f"dataset {dataset} is people's labels, which annotation {annotation} would "
            "ignore. Write annotation=real, or name the plain dataset."
        )


def check_space(cell: Cell) -> None:
    """Pretrained methods and extractors read pixels, and a space's own scores read latents."""
    if cell.training.space is None:
        if cell.extractor.target == SPACE_EXTRACTOR or cell.evaluation.drawn_per_class:
            raise UserError("extractor=space and evaluation.drawn_per_class go with profile=latent")
    elif cell.extractor.target not in (SPACE_EXTRACTOR, NO_EXTRACTOR):
        raise UserError(
            f"profile {cell.profile}'s samples are features, which extractor={cell.extractor.name} "
            "cannot read. Leave that setting out."
        )
    elif cell.method.shown.get("pretrained"):
        raise UserError(
            f"method {cell.method.name} has a pretrained network of its own, which needs pixels, "
            f"and profile {cell.profile} gives it features. Use profile=pretrained."
        )


def refusal(
    load: Load, annotation: str, method: str, kind: str, typed: Collection[str] = ()
) -> str | None:
    """`typed` are the keys that the user has set, among which may be a stage's."""
    takes, stages = load("method", method)["takes"], stages_in(load("method", method))
    for key, stage in stages.items():
        unnamed = isinstance(stage[STAGE], dict) and kind not in stage[STAGE]
        if MIXED in kind and unnamed and f"method.{key}" not in typed:
            return (
                f"method {method} has no {key} for {kind} labels together. "
                f"method.{key}=probe takes any mix."
            )
    if not (refused := [one for one in kind.split(MIXED) if one not in takes]):
        return None
    fix = "Choose another method or annotation."
    if load("annotation", annotation)["_target_"] == AS_WRITTEN:
        trusting = " If the single labels are right, write dataset.single_labels=trusted."
        fix = "DELTA takes any mix." + (trusting if refused == ["noisy"] else "")
    return (
        f"method {method} takes {', '.join(takes)} labels only, and annotation {annotation} "
        f"gives {kind} ones. {fix}"
    )


def is_folder(dataset: Mapping[str, Any]) -> bool:
    return dataset.get("_target_") == FOLDER_LOADER
