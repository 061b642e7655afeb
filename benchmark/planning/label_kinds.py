"""Which annotations go with which datasets, and which methods take their labels."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from benchmark.errors import UserError
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.own_data import is_folder
from benchmark.planning.stages import STAGE, stages_in

Load: TypeAlias = Callable[[str, str], dict[str, Any]]  # a file's content, by group and name

GIVEN = "given"  # an annotation's kind, standing for that of the labels which its dataset has
MIXED = " and "
AS_WRITTEN = "benchmark.datasets.given.as_written"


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
