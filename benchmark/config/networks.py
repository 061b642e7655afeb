"""Which network a method gets, and with whose settings: its family's, its own file's, or NAME's."""

from collections.abc import Mapping
from typing import Any

from benchmark.config.settings import coerce, merged
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

KEY = "method.network"
FOR_METHOD = "_method_"  # A network's file lists under this key the method's settings that suit it.
PRETRAINED = "baselines.pretrained.fine_tuning.load_unet"


def with_family(family: Mapping[str, Any], method: Mapping[str, Any]) -> dict[str, Any]:
    """A method that names a network's `_target_` gets none of the family's network settings."""
    if isinstance(own := method.get("network"), dict) and "_target_" in own:
        family = {key: x for key, x in family.items() if key != "network"}
    return merged(family, method)


def with_named_network(
    catalogue: Catalogue, method: dict[str, Any], method_name: str, name: Any
) -> dict[str, Any]:
    """Return `method` with the network in network/NAME.yaml.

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
