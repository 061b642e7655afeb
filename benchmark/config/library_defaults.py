"""The defaults of the library's classes, to which a YAML file refers as `${default:CLASS}`.

A default is written once, in its class, so that the library and the commands run the same method.
It is read from the class's source, because importing the class would load torch, which takes longer
than a whole dry run.
"""

import ast
import hashlib
import re
from functools import cache
from typing import Any

from benchmark.errors import UserError
from benchmark.support.revision import CHECKOUT

PACKAGES = ("delta_core", "baselines")
REFERENCE = re.compile(r"\$\{default:(\w+)\}")


def with_defaults(content: Any, key: str = "") -> Any:
    """Return a copy in which each reference has the value of its class's field of that name."""
    if isinstance(content, dict):
        return {name: with_defaults(x, str(name)) for name, x in content.items()}
    if isinstance(content, list):
        return [with_defaults(x, key) for x in content]
    if not (match := isinstance(content, str) and REFERENCE.fullmatch(content)):
        return content
    if (field := key.rpartition(".")[2]) not in (fields := _fields(match[1])):
        raise UserError(f"`{key}: {content}` is wrong: no built-in {match[1]} has that default")
    value = ast.literal_eval(fields[field])
    return list(value) if isinstance(value, tuple) else value


@cache
def library_sha256() -> str:
    """Hash the library's source, so that what is cached about it goes out of date with it."""
    return hashlib.sha256("".join(sorted(_sources())).encode()).hexdigest()


@cache
def _fields(class_name: str) -> dict[str, ast.expr]:
    """Return the fields that have a default, with those that the class inherits."""
    fields: dict[str, ast.expr] = {}
    for source in [x for x in _sources() if re.search(rf"(?m)^class {class_name}\b", x)]:
        classes = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
        (found,) = [node for node in classes if node.name == class_name]
        for base in reversed(found.bases):
            fields |= _fields(ast.unparse(base))
        lines = [line for line in found.body if isinstance(line, ast.AnnAssign)]
        fields |= {ast.unparse(line.target): line.value for line in lines if line.value}
    return fields


@cache
def _sources() -> list[str]:
    return [path.read_text("utf-8") for top in PACKAGES for path in (CHECKOUT / top).rglob("*.py")]
