"""Which network a method gets, and with whose settings: its family's, its own file's, or NAME's."""

import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from benchmark.config.cell import locate
from benchmark.config.settings import coerce, merged
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

log = logging.getLogger(__name__)

KEY = "method.network"
DECLARED = "_network_"  # in a method's file: the default of that setting
FOR_METHOD = "_method_"  # in a network's file: the method's settings that suit it
PRETRAINED = "baselines.pretrained.fine_tuning.load_unet"
BUILT_IN = ("delta_core.", "baselines.")


def built_in_family(family: Any, profile: str, its_families: Iterable[str]) -> dict[str, Any]:
    """A user's profile may be older than a family that has joined its grids since."""
    families = Catalogue().load("profile", "quick")["families"]
    if family not in families:
        raise unknown("method family", str(family), [*its_families, *families])
    log.warning(
        "profile %s has no families.%s, so those methods get quick's tiny network and its "
        "optimiser",
        *(profile, family),
    )
    return families[family]


def with_family(family: Mapping[str, Any], method: Mapping[str, Any]) -> dict[str, Any]:
    """A method that names a network of its own does not get the settings of the family's."""
    theirs, ours = family.get("network"), method.get("network")
    named = isinstance(theirs, dict) and isinstance(ours, dict) and "_target_" in ours
    if named and not _inherits(method["network"], family["network"]):
        family = {key: x for key, x in family.items() if key != "network"}
    return merged(family, method)


def with_named_network(
    catalogue: Catalogue, method: dict[str, Any], method_name: str, name: Any
) -> dict[str, Any]:
    """`method` with the network in network/NAME.yaml.

    Of the network's settings in the method's file, such as DELTA-fast's `head_width`, it gets
    those that it has too. What the user's own method file says wins over the network's `_method_`.
    """
    network = catalogue.load("network", coerce("", KEY, name))
    if "_target_" not in network:
        raise UserError(f"network/{name}.yaml lacks `_target_`")
    if not isinstance(suited := network.pop(FOR_METHOD, {}), dict):
        raise UserError(f"`{FOR_METHOD}` in network/{name}.yaml must hold `key: value` lines")
    if "_target_" not in (asked := catalogue.load("method", method_name).get("network") or {}):
        network |= {key: x for key, x in asked.items() if key in network}
    free = method.keys() - (catalogue.own_keys("method", method_name) or ())
    return method | {key: x for key, x in suited.items() if key in free} | {"network": network}


def _inherits(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether it is the family's network, or was written to take that one's settings."""
    target = str(ours["_target_"])
    if target.startswith(BUILT_IN):  # told by its name, since an import would load torch
        return target.rpartition(".")[2] == str(theirs.get("_target_")).rpartition(".")[2]
    try:
        parameters = inspect.signature(builder := locate("network", target)).parameters
        if locate("network", str(theirs.get("_target_"))) in getattr(builder, "__mro__", ()):
            return True
    except UserError:  # building it says why
        return False
    offered = theirs.keys() - ours.keys()
    required = {name for name, one in parameters.items() if one.default is one.empty}
    return bool(offered & required) or theirs.keys() - {"_target_"} <= parameters.keys()
