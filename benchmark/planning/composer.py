"""Builds cells from a profile, the components' files and the user's overrides."""

import copy
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from omegaconf import OmegaConf

from benchmark.errors import UserError, unknown
from benchmark.planning.adjustments import Adjustments
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.cell import Cell, Component
from benchmark.planning.settings import (
    BUDGET,
    Evaluation,
    Training,
    assign,
    flatten,
    like,
    record,
    require_count,
    resolved,
)
from benchmark.planning.side_information import register_resolvers

log = logging.getLogger(__name__)

HINTS = ("_cost_", "_size_", "_launcher_")  # underscored, so that no user's setting has the name
# What a component's file says about it. These are no settings, so they cannot be overridden.
DECLARATIONS = (
    *("_target_", "label", "position", "remarks", "version"),
    *("kind", "given_kind", "takes", "family", "_told_", *HINTS),
)
GIVEN = "given"  # an annotation's kind, standing for its dataset's `given_kind`
REQUIRED = {"annotation": ("kind",), "method": ("takes", "version")}


class Composer:
    def __init__(
        self,
        catalogue: Catalogue,
        profile: str,
        extractor: str | None,
        overrides: Mapping[str, Any],
    ) -> None:
        register_resolvers()
        self.catalogue, self.profile, self._overrides = catalogue, profile, overrides
        self._base = catalogue.load("profile", profile)
        self.stand_in: str | None = self._base.pop("stand_in", None)
        self._families = self._base.pop("families", {})
        self._adjustments = Adjustments(self._base.pop("adjustments", None), catalogue, profile)
        self._recipes = Adjustments(self._base.pop("recipes", None), catalogue, profile, "recipes")
        default_extractor = self._base.pop("extractor", "judge")
        self._extractor = extractor or default_extractor
        self._seen_keys = {key for key, _ in flatten(self._base)}
        self._files: dict[tuple[str, str], dict[str, Any]] = {}

    def label_kind(self, annotation: str, dataset: str | None) -> str:
        kind = self._load("annotation", annotation)["kind"]
        if dataset is None:
            return kind
        given_kind = self._load("dataset", dataset).get("given_kind")
        if kind == GIVEN and not given_kind:
            names = self.catalogue.names("dataset")
            having = [name for name in names if "given_kind" in self._load("dataset", name)]
            raise UserError(
                f"annotation {annotation} needs a dataset with people's labels, and {dataset} has "
                f"none.\nChoose from: {', '.join(having)}"
            )
        if given_kind and kind != GIVEN:
            raise UserError(
                f"dataset {dataset} is people's labels, which annotation {annotation} would "
                "ignore. Write annotation=real, or name the plain dataset."
            )
        return given_kind or kind

    def refusal(self, annotation: str, method: str, dataset: str | None = None) -> str | None:
        """Why the method cannot train on the annotation, if it cannot."""
        kind = self.label_kind(annotation, dataset)
        takes = self._load("method", method)["takes"]
        if kind in takes:
            return None
        return (
            f"method {method} takes {', '.join(takes)} labels only, and annotation {annotation} "
            f"gives {kind} ones. Choose another method or annotation."
        )

    def cell(self, dataset: str, annotation: str, method: str, seed: int) -> Cell:
        if refusal := self.refusal(annotation, method, dataset):
            raise UserError(refusal)
        names = {"dataset": dataset, "annotation": annotation, "method": method}
        names["extractor"] = self._extractor
        tree = copy.deepcopy(self._base) | {g: self._load(g, name) for g, name in names.items()}
        tree["method"] = self._with_family(tree["method"])
        self._adjustments.apply(tree, dataset, method, annotation)
        shared_budget = {key: tree.get(key) for key in BUDGET}
        self._recipes.apply(tree, dataset, method, annotation)
        defaults = _settings_in(resolved(tree))
        self._override(tree, defaults)
        shown = self._for_tables(tree, method, shared_budget)
        tree = resolved(tree)

        tree["dataset"].pop("flips", None)  # enters the id through the annotation that uses it
        if tree.get("split") != "val":
            tree["dataset"].pop("val_per_class", None)
        changed = {k: v for k, v in sorted(_settings_in(tree).items()) if v != defaults.get(k)}
        val_per_class = tree["dataset"].pop("val_per_class", None)
        kind = self.label_kind(annotation, dataset)
        parts = {group: _component(name, tree.pop(group), kind) for group, name in names.items()}
        parts["method"] = replace(parts["method"], shown=parts["method"].shown | shown)
        where = f"profile {self.profile}"
        evaluation = record(Evaluation, tree.pop("evaluation", None), f"{where}'s evaluation")
        training = record(Training, tree, where)
        if training.split == "val" and val_per_class is None:
            raise UserError(f"split=val needs `val_per_class` in dataset {dataset}'s file")
        return Cell(
            **parts,
            seed=seed,
            profile=self.profile,
            training=training,
            evaluation=evaluation,
            val_per_class=val_per_class,
            overrides=changed,
        )

    def check_overrides_matched(self, command_keys: Iterable[str]) -> None:
        """Call once all cells are built. An override that no cell has is a mistake."""
        for key in self._overrides:
            if key not in self._seen_keys:
                known = [*self._seen_keys, *command_keys]
                if meant := sorted(seen for seen in known if seen.endswith(f".{key}")):
                    raise UserError(f"unknown setting '{key}'. Did you mean {' or '.join(meant)}?")
                group = key.split(".")[0] + "."
                near = [seen for seen in self._seen_keys if seen.startswith(group)]
                plain = [seen for seen in known if "." not in seen]
                raise unknown("setting for these cells:", key, near or plain)

    def _for_tables(
        self, tree: dict[str, Any], method: str, shared_budget: dict[str, Any]
    ) -> dict[str, Any]:
        """How a method's recipe departs from its table's, so that it is still shown there."""
        by_annotation = self._recipes.keys_by_annotation(tree, method) | {
            f"method.{key}"
            for key, value in flatten(tree["method"])
            if isinstance(value, str) and re.search(r"\$\{.*\bannotation\b", value)
        }
        shown = {
            "table_budget": {
                key: value
                for key, value in shared_budget.items()
                if key not in self._overrides and tree.get(key) != value
            },
            "by_annotation": sorted(key.removeprefix("method.") for key in by_annotation),
        }
        return {key: value for key, value in shown.items() if value}

    def _load(self, group: str, name: str) -> dict[str, Any]:
        if (group, name) not in self._files:
            self._files[group, name] = self._read(group, name)
        return copy.deepcopy(self._files[group, name])

    def _read(self, group: str, name: str) -> dict[str, Any]:
        content = self.catalogue.load(group, name)
        for key in ("_target_", *REQUIRED.get(group, ())):
            if key not in content:
                raise UserError(f"{group}/{name}.yaml lacks `{key}`")
        if content.get("position") is not None:
            require_count(f"`position` in {group}/{name}.yaml", content["position"], least=0)
        if not isinstance(content.get("remarks", {}), dict):
            raise UserError(f"`remarks` in {group}/{name}.yaml must hold `kind: text` lines")
        for key in HINTS:
            if not isinstance(content.get(key) or {}, dict):
                raise UserError(f"`{key}` in {group}/{name}.yaml must hold `key: value` lines")
        if isinstance(content.get("takes"), str):
            content["takes"] = [content["takes"]]
        return content

    def _with_family(self, method: dict[str, Any]) -> dict[str, Any]:
        if (family := method.get("family")) is None:
            return method
        if family not in self._families:
            self._families[family] = self._built_in_family(str(family))
        merged: Any = OmegaConf.to_container(OmegaConf.merge(self._families[family], method))
        return merged

    def _built_in_family(self, family: str) -> dict[str, Any]:
        """A user's profile may be older than a family that has joined its grids since."""
        families = Catalogue().load("profile", "quick")["families"]
        if family not in families:
            raise unknown("method family", family, [*self._families, *families])
        log.warning(
            "profile %s has no families.%s, so those methods get quick's tiny network and its "
            "optimiser",
            self.profile,
            family,
        )
        return families[family]

    def _override(self, tree: dict[str, Any], defaults: dict[str, Any]) -> None:
        """Apply the overrides that `tree` has keys for."""
        self._seen_keys.update(defaults)
        for key in sorted(self._overrides.keys() & defaults.keys()):
            assign(tree, key, like(defaults[key], key, self._overrides[key]))


def _settings_in(tree: dict[str, Any]) -> dict[str, Any]:
    """By dotted key, without the declarations."""
    return {key: x for key, x in flatten(tree) if set(key.split(".")).isdisjoint(DECLARATIONS)}


def _component(name: str, content: dict[str, Any], label_kind: str) -> Component:
    remark = content.get("remarks", {}).get(label_kind)
    return Component(
        name=name,
        target=content["_target_"],
        arguments={key: value for key, value in content.items() if key not in DECLARATIONS},
        label=str(content.get("label", name)),
        position=content.get("position"),
        version=content.get("version"),
        remark=None if remark is None else str(remark),
        shown={"told": str(content["_told_"])} if content.get("_told_") else {},
        hints={key: content[key] for key in HINTS if content.get(key)},
    )
