"""Copies of the source files that an export needs, so that it runs the very code that was trained.

The copies lie in one folder. They differ from their originals only in how they import each other.
"""

import ast
import inspect
from importlib import import_module
from importlib.util import resolve_name
from types import ModuleType

from benchmark.errors import UserError
from benchmark.support.revision import PACKAGES, own_roots

BY_NAME = "Write it as `from MODULE import NAME`, with a class or a function of that module."


def copy_name(module_name: str) -> str:
    return module_name.replace(".", "__")


def copied_sources(*module_names: str) -> dict[str, bytes]:
    """Copy these modules, and all of ours or the user's that they import, under `copy_name`s."""
    copies, waiting = {}, list(module_names)
    while waiting:
        module = import_module(waiting.pop())
        if copy_name(module.__name__) in copies:
            continue
        source = inspect.getsource(module)
        lines = source.encode().splitlines(keepends=True)  # ast counts columns in bytes.
        nodes = [
            x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Import | ast.ImportFrom)
        ]
        # The last import is rewritten first, so that the earlier ones keep their places.
        for node in sorted(nodes, key=lambda x: (x.lineno, x.col_offset), reverse=True):
            if siblings := _sibling_imports(node, module):
                waiting += siblings.values()
                first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
                before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
                lines[first : last + 1] = [before + "; ".join(siblings).encode() + after]
        copies[copy_name(module.__name__)] = b"".join(lines)
    return copies


def _sibling_imports(node: ast.Import | ast.ImportFrom, module: ModuleType) -> dict[str, str]:
    """Map each statement that replaces `node` to the module that it needs. A library needs none."""
    refusal = f"cannot export the import on line {node.lineno} of {module.__file__}.\n"
    if isinstance(node, ast.Import):
        if any(_is_copied(alias.name) for alias in node.names):
            raise UserError(refusal + BY_NAME)
        return {}
    origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
    if not (node.level or _is_copied(origin)):
        return {}
    if origin.partition(".")[0] == "benchmark":
        raise UserError(refusal + "Move the network to a file that does not import benchmark.")
    statements = {}
    for alias in node.names:
        value = getattr(__import__(origin, fromlist=[alias.name]), alias.name, None)
        if inspect.ismodule(value) and value.__name__ == f"{origin}.{alias.name}":
            home = value.__name__
            statements[f"from . import {copy_name(home)} as {alias.asname or alias.name}"] = home
            continue
        # The top of delta_core would bring the whole library, so a name is taken from its own file.
        home = getattr(value, "__module__", "") if origin == "delta_core" else origin
        if not home:
            raise UserError(refusal + BY_NAME)
        statements[f"from .{copy_name(home)} import {ast.unparse(alias)}"] = home
    return statements


def _is_copied(module_name: str) -> bool:
    return module_name.partition(".")[0] in PACKAGES or bool(own_roots(module_name))
