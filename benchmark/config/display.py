"""What a result records about its method, so that a report can place it without any YAML file."""

import re
from collections.abc import Mapping
from typing import Any

from benchmark.config.cell import STAGE, stages_in
from benchmark.config.conditional_defaults import Adjustments
from benchmark.config.declarations import Declarations
from benchmark.config.hub import short_name
from benchmark.config.metadata import model_settings
from benchmark.config.settings import flatten


def method_display(name: str, method: dict[str, Any], label_kind: str) -> dict[str, Any]:
    """Describe a composed method. A mix of labels gets the remark for its first kind."""
    own, stages = Declarations.of(method), map(Declarations.of, stages_in(method).values())
    given = [str(x.side_information) for x in (own, *stages) if x.side_information]
    optional = {
        "remark": str(own.remarks.get(label_kind.partition(" ")[0]) or ""),
        "side_information": " and ".join(given),
        "pretrained": list(dict.fromkeys(short_name(x[key]) for x, key in model_settings(method))),
        "at_once": own.is_non_iterative,
        "report": own.report,
    }
    always = {"label": str(method.get("label", name)), "position": own.position}
    return always | {key: value for key, value in optional.items() if value}


def recipe_display(
    name: str,
    file: dict[str, Any],
    tree: dict[str, Any],
    shared_budget: Mapping[str, Any],
    recipes: Adjustments,
) -> dict[str, Any]:
    """Say how the method's recipe departs from the profile, so that it stays in the same table.

    `table_budget` is the budget that the other methods have. `by_annotation` lists the settings
    whose defaults depend on the labels. The `tree` must still have its ${...} in it.
    """
    method = tree["method"]
    keys = recipes.keys_by_annotation(method, name)
    keys |= {key for key, x in flatten(method) if re.search(r"\$\{.*\bannotation\b", str(x))}
    keys |= {key for key, stage in stages_in(file).items() if isinstance(stage[STAGE], dict)}
    for setting, stage in stages_in(method).items():
        keys |= {f"{setting}.{key}" for key in recipes.keys_by_annotation(stage, stage[STAGE])}
    budget = {key: value for key, value in shared_budget.items() if tree.get(key) != value}
    if Declarations.of(method).is_non_iterative:
        budget["steps"] = tree["steps"]
    display = {"table_budget": budget, "by_annotation": sorted(keys)}
    return {key: value for key, value in display.items() if value}
