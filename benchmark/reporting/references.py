"""The methods' papers. Each entry of references.bib names its methods in the field `methods`."""

import logging
import re
from functools import cache
from importlib import resources
from pathlib import Path

from benchmark.support.files import write_atomically

log = logging.getLogger(__name__)

BIB_NAME = "references.bib"


@cache
def _bibliography() -> str:
    return resources.files(__package__).joinpath(BIB_NAME).read_text(encoding="utf-8")


def citation_keys(method: str) -> list[str]:
    """A user's own method has none. A column of Table 5 may be named `method.schedule`."""
    entries = re.findall(r"^@\w+\{(\w+),[^@]*?methods = \{(.*?)\}", _bibliography(), re.MULTILINE)
    return [key for key, names in entries if set(names.split(", ")) & set(method.split("."))]


def write_references(reports_dir: Path) -> None:
    """Write all entries, since the tables of other sweeps share the file."""
    path, first_line = reports_dir / BIB_NAME, _bibliography().partition("\n")[0]
    if path.exists() and not path.read_bytes().startswith(first_line.encode()):
        log.warning("%s is not ours, so it is left as it is", path)
    else:
        write_atomically(path, _bibliography())
