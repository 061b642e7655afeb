"""Reading the datasets that are published as pickles, without running what a pickle asks for."""

import codecs
import collections
import io
import pickle
from typing import Any

import numpy as np

from benchmark.errors import UserError

# Asked of numpy itself, since their module was renamed between its versions 1 and 2.
_REBUILDERS: dict[str, Any] = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.int64(0).__reduce__()[0],
    "numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
ALLOWED: dict[str, Any] = {
    **{f"numpy.{core}.{name}": x for core in ("core", "_core") for name, x in _REBUILDERS.items()},
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
    "collections.defaultdict": collections.defaultdict,
    "collections.OrderedDict": collections.OrderedDict,
    **{
        f"{old}.{kind.__name__}": kind
        for old in ("builtins", "__builtin__")
        for kind in (list, bytes)
    },
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return ALLOWED[f"{module}.{name}"]


def load_pickled_dict(content: bytes, source: object) -> dict[Any, Any]:
    """A dict of numbers, text, lists and NumPy arrays. `source` names the file in errors."""
    try:
        value = _DataOnly(io.BytesIO(content), encoding="latin1").load()  # CIFAR is Python 2's
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"cannot read {source}: {error}. Replace it.") from error
    if not isinstance(value, dict):
        raise UserError(f"cannot read {source}: it holds no dict. Replace it.")
    return value
