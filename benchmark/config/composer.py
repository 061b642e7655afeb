"""Builds cells from a profile, the components' files and the user's overrides."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from benchmark.config import metadata, networks, settings
from benchmark.config.cell import NO_EXTRACTOR, STAGE, Cell, locate, stage_cells, stages_in
from benchmark.config.conditional_defaults import Adjustments
from benchmark.config.declarations import Declarations
from benchmark.config.display import method_display, recipe_display
from benchmark.config.hub import pin
from benchmark.config.metadata import FolderReader
from benchmark.config.settings import Evaluation, Training
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

_WITH_PATHS = "_with_paths_"
_MAY_BE_TURNED_OFF = ("autoencoder", "method.guide", "dataset.train_images", "dataset.test_images")
_SHARED_MODELS = [("space", "encoder"), ("evaluation", "judge_encoder")]


class Composer:
    def __init__(
        self,
        catalogue: Catalogue,
        profile: str,
        extractor: str | None,
        overrides: Mapping[str, Any],
        cache_dir: Path | None = None,
        download: bool = True,
    ) -> None:
        self._load = cache(partial(metadata.read_declared, catalogue))
        self._pin = cache(partial(pin, cache_dir=cache_dir, download=download))
        self._cache_dir = cache_dir
        self.catalogue, self.profile, self._overrides = catalogue, profile, overrides
        self._base = catalogue.load("profile", profile)
        self.substitute: str | None = self._base.pop("substitute_dataset", None)
        self.all_cores = bool(self._base.pop("all_cores", False))
        self._families = self._base.pop("families", {})
        self._adjustments = Adjustments(self._base.pop("adjustments", None), catalogue, profile)
        self._recipes = Adjustments(self._base.pop("recipes", None), catalogue, profile, "recipes")
        default_extractor = self._base.pop("extractor", "judge")
        self._extractor = extractor or default_extractor
        # A profile need not list the settings that have a default.
        if isinstance(written := self._base.get("evaluation"), dict):
            optional = {x.name: x.default for x in fields(Evaluation) if x.default is not MISSING}
            del optional["renderer"]  # render=true fills it in.
            self._base["evaluation"] = optional | written
        self._base.setdefault("autoencoder", None)
        self.seen_keys = {key for key, _ in settings.flatten(self._base)}

    @cached_property
    def folders(self) -> FolderReader:
        return locate("dataset folder", metadata.FOLDER_READER)(self._cache_dir)

    def _label_kind(
        self, dataset: str, annotation: str, method: str, given: Mapping[str, Any]
    ) -> str:
        """A user's own labels may be of several kinds, such as "noisy and semi"."""
        kind = self._load("annotation", annotation)["kind"]
        metadata.check_pairing(self._load, self.catalogue, annotation, dataset)
        content = self._load("dataset", dataset)
        if kind != metadata.GIVEN or not metadata.is_folder(content):
            return content.get("given_kind") or kind
        tree = self._base | {"dataset": content}
        kinds = self.folders.label_kinds(tree, given, self._measures_samples(method))
        return metadata.MIXED.join(kinds)

    def refusal(self, dataset: str, annotation: str, method: str) -> str | None:
        """Say why the method cannot train on the annotation, if it cannot."""
        kind = self._label_kind(dataset, annotation, method, self._overrides)
        return metadata.refusal(self._load, annotation, method, kind, self._overrides)

    def _measures_samples(self, method: str) -> bool:
        samples = Declarations.of(self._load("method", method)).samples
        return samples and self._load("extractor", self._extractor)["_target_"] != NO_EXTRACTOR

    def cell(
        self,
        dataset: str,
        annotation: str,
        method: str,
        seed: int,
        varied: Mapping[str, Any] | None = None,
    ) -> Cell:
        """`varied` holds a grid's values, which labels always show. Typed values win over them."""
        varied = varied or {}
        given = {**varied, **self._overrides}
        kind = self._label_kind(dataset, annotation, method, given)
        if why := metadata.refusal(self._load, annotation, method, kind, given):
            raise UserError(why)
        names = {"dataset": dataset, "annotation": annotation, "method": method}
        names["extractor"] = self._extractor
        tree, shared_budget = self._defaults(names, given)
        with_paths = tree["dataset"].pop(_WITH_PATHS, None)
        chosen = self._choose_network(tree, method, given)
        chosen |= self._choose_stages(tree, names, kind, given)
        defaults = metadata.settings_in(settings.resolved(tree))
        self.seen_keys.update(defaults)
        for key in sorted(given.keys() & defaults.keys()):
            like = None if key in _MAY_BE_TURNED_OFF else defaults[key]
            settings.assign(tree, key, settings.coerce(like, key, given[key]))
        shared_budget = {key: x for key, x in shared_budget.items() if key not in given}
        file = self._load("method", method)
        display = recipe_display(method, file, tree, shared_budget, self._recipes)
        tree = settings.resolved(tree)

        tree["dataset"].pop("flips", None)  # It enters the id through the annotation that uses it.
        if tree.get("split") != "val":
            tree["dataset"].pop("val_per_class", None)
        final = sorted(metadata.settings_in(tree).items())
        changed = {key: x for key, x in final if x != defaults.get(key) or key in varied}
        _count_fits_as_one_step(tree)
        self._pin_models(tree)
        val_per_class, content = tree["dataset"].pop("val_per_class", None), tree.pop("method")
        parts: dict[str, Any] = {
            g: metadata.as_component(name, tree.pop(g)) for g, name in names.items() if g in tree
        }
        display = method_display(method, content, kind) | display
        parts["method"] = metadata.as_method(method, content, display)
        if with_paths:
            parts["dataset"] = with_paths(parts["dataset"])
        where = f"profile {self.profile}"
        evaluation = settings.record(
            Evaluation, tree.pop("evaluation", None), f"{where}'s evaluation"
        )
        training = Training.read(tree, where)
        if training.split == "val" and val_per_class is None:
            raise UserError(f"split=val needs `val_per_class` in dataset {dataset}'s file")
        cell = Cell(
            **parts,
            seed=seed,
            profile=self.profile,
            training=training,
            evaluation=evaluation,
            val_per_class=val_per_class,
            overrides=chosen | changed,
        )
        stage_cells(cell)  # This checks their budgets.
        metadata.check_space(cell)
        if (twin := cell.method.declares.reuses) in (None, method):
            return cell
        return _reusing(cell, self.cell(dataset, annotation, str(twin), seed, varied))

    def _choose_network(
        self, tree: dict[str, Any], method: str, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Put a named network into the tree. Return the choice if the user made it."""
        if "network" not in tree["method"]:
            return {}
        self.seen_keys.add(networks.KEY)
        if name := given.get(networks.KEY, Declarations.of(tree["method"]).network):
            about = self.catalogue, tree["method"], method, name
            tree["method"] = networks.with_named_network(*about)
        if isinstance(network := tree["method"]["network"], dict):
            usual = network.pop(networks.AUTOENCODER, None)
            tree["autoencoder"] = tree["autoencoder"] or usual
        return {networks.KEY: name} if networks.KEY in given else {}

    def _choose_stages(
        self, tree: dict[str, Any], names: dict[str, str], kind: str, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Compose each stage as if it were a cell. Return the stages that the user has named.

        A null in a stage's budget stands for the owner's, which is what a typed `steps=` makes it.
        """
        chosen, where = {}, f"method {names['method']}"
        for key, written in stages_in(tree["method"]).items():
            self.seen_keys.add(typed := f"method.{key}")
            if typed in given:
                written = {STAGE: settings.coerce("", typed, given[typed])}
                chosen[typed] = given[typed]
            # A file gives one name, or one for each kind of label.
            named = written[STAGE] if isinstance(written[STAGE], dict) else {kind: written[STAGE]}
            if kind not in named:
                raise UserError(f"`{STAGE}` in {where} names no method for {kind} labels")
            its, _ = self._defaults(names, given, name := str(named[kind]))
            if stages_in(its["method"]):
                raise UserError(f"{name} has stages of its own, so it cannot be one of {where}")
            budget = {k: None if its.get(k) == tree.get(k) else its[k] for k in settings.BUDGET}
            stage = settings.merged(its["method"] | budget, written | {STAGE: name})
            tree["method"][key] = stage | {part: None for part in settings.BUDGET if part in given}
        return chosen

    def _pin_models(self, tree: dict[str, Any]) -> None:
        """Replace each pretrained model's name with one that includes its exact revision."""
        models = metadata.model_settings(tree["method"])
        for group, key in _SHARED_MODELS:
            if isinstance(tree.get(group), dict) and tree[group].get(key):
                models.append((tree[group], key))
        if tree["autoencoder"]:
            models.append((tree, "autoencoder"))
        for part, key in models:
            part[key] = self._pin(str(part[key]))

    def _defaults(
        self, names: Mapping[str, str], given: Mapping[str, Any], stage: str | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a cell's tree before any override, and its budget before the method's recipe.

        A `stage` takes the place of the cell's method.
        """
        files = {group: self._load(group, name) for group, name in names.items()}
        if stage is not None:
            group = "stage" if stage in self.catalogue.names("stage") else "method"
            files["method"] = self._load(group, stage)
        tree = copy.deepcopy(self._base | files)
        tree["method"] = self._with_family(tree["method"])
        coordinates = names["dataset"], names["annotation"], stage or names["method"]
        self._adjustments.apply(tree, *coordinates)
        if metadata.is_folder(tree["dataset"]):
            self.seen_keys.update(f"dataset.{key}" for key in self.folders.keys)
            measured = self._measures_samples(names["method"])
            found, with_paths = self.folders.describe(tree, given, measured)
            tree["dataset"] = found | {_WITH_PATHS: with_paths}
        shared_budget = {key: tree.get(key) for key in settings.BUDGET}
        own = Declarations.of(tree["method"]).budget
        tree |= {key: own[key] for key in settings.BUDGET if own.get(key) is not None}
        self._recipes.apply(tree, *coordinates)
        return tree, shared_budget

    def check_overrides_matched(
        self, command_keys: Iterable[str], swept: Iterable[str] = ()
    ) -> None:
        """Call once all cells are built. An override that no cell has is a mistake."""
        for key in (*self._overrides, *swept):
            if key not in self.seen_keys:
                known = [*self.seen_keys, *command_keys]
                if meant := sorted(seen for seen in known if seen.endswith(f".{key}")):
                    raise UserError(f"unknown setting '{key}'. Did you mean {' or '.join(meant)}?")
                group = key.split(".")[0] + "."
                near = [seen for seen in self.seen_keys if seen.startswith(group)]
                plain = [seen for seen in known if "." not in seen]
                raise unknown("setting for these cells:", key, near or plain)

    def _with_family(self, method: dict[str, Any]) -> dict[str, Any]:
        if (family := method.get("family")) is None:
            return method
        if family not in self._families:
            raise unknown(f"method family in profile {self.profile}:", str(family), self._families)
        shared = self._families[family]
        # A method that names a network's `_target_` gets none of the family's network settings.
        if isinstance(own := method.get("network"), dict) and "_target_" in own:
            shared = {key: x for key, x in shared.items() if key != "network"}
        return settings.merged(shared, method)


def _count_fits_as_one_step(tree: dict[str, Any]) -> None:
    """A method that is fitted in one go ignores `steps`, so that must not change its id."""
    stages = stages_in(tree["method"]).values()
    for budget, method in [(tree, tree["method"]), *((stage, stage) for stage in stages)]:
        if Declarations.of(method).is_non_iterative:
            budget["steps"] = 1


def _reusing(cell: Cell, twin: Cell) -> Cell:
    """Let the cell reuse its twin's weights, if it has every setting that the twin has."""
    ours, theirs = cell.method.arguments, twin.method.arguments
    same = twin.training == cell.training and all(ours.get(k) == x for k, x in theirs.items())
    return replace(cell, method=replace(cell.method, reuses=twin.method)) if same else cell
