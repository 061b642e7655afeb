"""What a component's file says about it, as against its settings. None can be overridden."""

from typing import Any

from benchmark.config.hub import short_name
from benchmark.errors import UserError
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.cell import Component
from benchmark.planning.settings import as_list, flatten, require_count
from benchmark.planning.stages import STAGE, STAGE_HINTS, stages_in

HINTS = ("_cost_", "_size_", "_launcher_")  # underscored, so that no user's setting has the name
DECLARATIONS = (
    *("_target_", "label", "position", "remarks", "version"),
    *("kind", "given_kind", "takes", "family", "_told_", *HINTS),
    *("_reuses_", "_after_training_", "_budget_", "_models_", "_samples_", STAGE),
)
REQUIRED = {"annotation": ("kind",), "method": ("takes", "version"), "stage": ("version",)}


def read_declared(catalogue: Catalogue, group: str, name: str) -> dict[str, Any]:
    content = catalogue.load(group, name)
    for key in ("_target_", *REQUIRED.get(group, ())):
        if key not in content:
            raise UserError(f"{group}/{name}.yaml lacks `{key}`")
    if content.get("position") is not None:
        require_count(f"`position` in {group}/{name}.yaml", content["position"], least=0)
    if not isinstance(content.get("remarks", {}), dict):
        raise UserError(f"`remarks` in {group}/{name}.yaml must hold `kind: text` lines")
    for key in (*HINTS, "_budget_"):
        if not isinstance(content.get(key) or {}, dict):
            raise UserError(f"`{key}` in {group}/{name}.yaml must hold `key: value` lines")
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
    # What a stage is told, its owner is told.
    told = " and ".join(str(x["_told_"]) for x in (content, *stages.values()) if x.get("_told_"))
    shown = {"told": told, "pretrained": _pretrained(content), "at_once": is_at_once(content)}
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


def is_at_once(method: dict[str, Any]) -> bool:
    """Whether it is fitted in one go, and so takes no training steps."""
    return (method.get("_budget_") or {}).get("steps", 1) is None


def model_settings(method: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Each setting that names a pretrained model, in the method or in one of its stages."""
    parts = (*stages_in(method).values(), method)
    return [(part, key) for part in parts for key in as_list(part.get("_models_"))]


def _pretrained(method: dict[str, Any]) -> list[str]:
    return [short_name(part[key]) for part, key in model_settings(method)]


def _arguments(content: dict[str, Any], *kept: str) -> dict[str, Any]:
    return {key: x for key, x in content.items() if key not in DECLARATIONS or key in kept}


def _hints(content: dict[str, Any]) -> dict[str, Any]:
    return {key: content[key] for key in HINTS if content.get(key)}
