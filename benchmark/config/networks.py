"""Giving a method the network in a file of its own, as method.network=NAME asks."""

from typing import Any

from benchmark.config.settings import coerce, require_lines
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

KEY = "method.network"
FOR_METHOD = "_method_"  # A network's file lists under this key the method's settings that suit it.
AUTOENCODER = "_autoencoder_"  # Under this key it names the autoencoder that it usually works with.
PRETRAINED = "baselines.pretrained.fine_tuning.load_unet"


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
    require_lines(f"`{FOR_METHOD}` in network/{name}.yaml", suited := network.pop(FOR_METHOD, {}))
    if "_target_" not in (asked := catalogue.load("method", method_name).get("network") or {}):
        network |= {key: x for key, x in asked.items() if key in network}
    free = method.keys() - catalogue.own_keys("method", method_name)
    return method | {key: x for key, x in suited.items() if key in free} | {"network": network}
