"""Turning a YAML file into a cell's component, and checking that the components fit together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from benchmark.config.cell import (
    NO_EXTRACTOR,
    SPACE_EXTRACTOR,
    STAGE,
    Cell,
    Component,
    is_classifier,
    stages_in,
)
from benchmark.config.declarations import BLOCK, Declarations
from benchmark.config.networks import PRETRAINED
from benchmark.config.settings import flatten, require_count, require_lines
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

# These keys of a file are not settings.
NOT_SETTINGS = (
    *("_target_", "version", "label", "takes", "family", "_search_", BLOCK, STAGE),
    *("position", "kind", "given_kind", "_size_", "_images_"),
)
REQUIRED = {"annotation": ("kind",), "method": ("takes", "version"), "stage": ("version",)}

GIVEN = "given"  # An annotation of this kind has whatever kind its dataset's labels have.
MIXED = " and "
AS_WRITTEN = "benchmark.datasets.loading.as_written"
FOLDER_LOADER = "benchmark.datasets.folder.load_folder"
FOLDER_READER = "benchmark.datasets.folder.Reader"

# It gives a file's content, by group and name. That is shared, and must not be changed.
Load: TypeAlias = Callable[[str, str], dict[str, Any]]


class FolderReader(Protocol):
    """It reads a user's folder while a cell is planned, since the content enters the cell's ids.

    `tree` is the cell's settings so far, and `typed` those that win over them.
    """

    keys: Sequence[str]  # These settings of the dataset say where and how to read.

    def label_kinds(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> list[str]: ...

    def describe(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> tuple[dict[str, Any], Callable[[Component], Component]]:
        """Return the dataset's settings as found, and a function that adds the paths to them."""


def read_declared(catalogue: Catalogue, group: str, name: str) -> dict[str, Any]:
    content = catalogue.load(group, name)
    for key in ("_target_", *REQUIRED.get(group, ())):
        if key not in content:
            raise UserError(f"{group}/{name}.yaml lacks `{key}`")
    if group in ("method", "stage"):
        Declarations.of(content, f"{group}/{name}.yaml")
    if content.get("position") is not None:
        require_count(f"`position` in {group}/{name}.yaml", content["position"], least=0)
    for key in ("_size_", "_search_"):
        require_lines(f"`{key}` in {group}/{name}.yaml", content.get(key) or {})
    if isinstance(content.get("takes"), str):
        content["takes"] = [content["takes"]]
    return content


def settings_in(tree: dict[str, Any]) -> dict[str, Any]:
    """Return the settings by dotted key, without the declarations."""
    return {key: x for key, x in flatten(tree) if set(key.split(".")).isdisjoint(NOT_SETTINGS)}


def as_component(name: str, content: dict[str, Any]) -> Component:
    """Split the content of a dataset's, an annotation's or an extractor's file."""
    display = {"label": str(content.get("label", name)), "position": content.get("position")}
    hints = {"_size_": content["_size_"]} if content.get("_size_") else {}
    return Component(
        name, content["_target_"], _arguments(content), content.get("version"), display, hints
    )


def as_method(name: str, content: dict[str, Any], display: dict[str, Any]) -> Component:
    """Split the content of a method's file, into which those of its stages have been merged."""
    stages = stages_in(content)
    hashed = {key: _arguments(x, STAGE, "_target_", "version") for key, x in stages.items()}
    return Component(
        *(name, content["_target_"], _arguments(content) | hashed, content["version"], display),
        declares=Declarations.of(content),
        stages_declare={key: Declarations.of(x) for key, x in stages.items()},
    )


def model_settings(method: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Find each setting that names a pretrained model, in the method or in one of its stages."""
    parts = (*stages_in(method).values(), method)
    named = [(part, key) for part in parts for key in Declarations.of(part).models]
    named = [(part, key) for part, key in named if part.get(key, "") is not None]
    network = method.get("network")
    fine_tuned = isinstance(network, dict) and network.get("_target_") == PRETRAINED
    return [*named, (method["network"], "model")] if fine_tuned else named


def _arguments(content: dict[str, Any], *kept: str) -> dict[str, Any]:
    return {key: x for key, x in content.items() if key not in NOT_SETTINGS or key in kept}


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
    if cell.training.autoencoder and cell.training.space:
        raise UserError(
            f"profile {cell.profile} works on features, which no autoencoder takes, and "
            "method.network=dit brings one.\nUse profile=pretrained or small."
        )
    takes_pixels = is_classifier(cell.method) or "network" not in cell.method.arguments
    if cell.training.autoencoder and takes_pixels:
        raise UserError(
            f"method {cell.method.name} needs pixels, and not an autoencoder's latents. In a "
            "sweep, methods=[...] picks the diffusion methods."
        )
    if cell.training.space is None:
        if cell.extractor.target == SPACE_EXTRACTOR:
            raise UserError("extractor=space goes with profile=latent")
    elif cell.extractor.target not in (SPACE_EXTRACTOR, NO_EXTRACTOR):
        raise UserError(
            f"profile {cell.profile}'s samples are features, which extractor={cell.extractor.name} "
            "cannot read. Leave that setting out, or add render=true."
        )
    elif cell.method.pretrained:
        raise UserError(
            f"method {cell.method.name} has a pretrained network of its own, which needs pixels, "
            f"and profile {cell.profile} gives it features. Use profile=pretrained."
        )


def refusal(
    load: Load, annotation: str, method: str, kind: str, typed: Collection[str]
) -> str | None:
    """Say why the method cannot take the labels. `typed` has the keys that the user has set."""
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
