"""One Python file from several modules and all of our own, or the user's, that they import.

An export so runs the very code that was trained, and not a copy that could drift from it.
"""

import ast
import importlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from benchmark.errors import UserError

OURS = ("delta_core", "baselines", "benchmark")


def joined_source(modules: Iterable[ModuleType]) -> str:
    parts: dict[str, str] = {}
    defined: dict[str, tuple[str, str]] = {}

    def add(module: ModuleType) -> None:
        source = inspect.getsource(module)
        lines, tree = source.splitlines(), ast.parse(source)
        parts[module.__name__] = ""  # so that it is added once
        for node in reversed(tree.body):
            if (needed := _imported(node, module)) is not None:
                lines[node.lineno - 1 : node.end_lineno] = _aliases(node)
                for other in [one for one in needed if one.__name__ not in parts]:
                    add(other)
        _claim_names(tree, module.__name__, defined)
        del parts[module.__name__]  # it goes after those that it needs
        parts[module.__name__] = "\n".join([f"# {module.__name__}", *lines])

    for module in modules:
        if module.__name__ not in parts:
            add(module)
    futures = any("from __future__" in inspect.getsource(sys.modules[name]) for name in parts)
    top = ["from __future__ import annotations"] if futures else []
    return "\n\n\n".join([*top, *parts.values()]) + "\n"


def _imported(node: ast.stmt, module: ModuleType) -> list[ModuleType] | None:
    """The modules to put in place of this statement. None if it stays."""
    if isinstance(node, ast.ImportFrom) and node.module == "__future__":
        return []
    if isinstance(node, ast.ImportFrom):
        name = "." * node.level + (node.module or "")
        if not _is_local(source := importlib.import_module(name, module.__package__)):
            return None
        found = [getattr(source, alias.name, source) for alias in node.names]
        if not any(map(inspect.ismodule, found)):
            homes = [_home(one, source) for one in found]
            return list(dict.fromkeys(homes))
    elif not any(map(_imports_local, ast.walk(node))):
        return None
    raise UserError(
        f"cannot export the import on line {node.lineno} of {module.__file__}, or below it.\n"
        "Write it at the top of the file, as `from MODULE import NAME` of classes and functions."
    )


def _home(value: object, source: ModuleType) -> ModuleType:
    """A package's names are defined in its modules."""
    home = inspect.getmodule(value) if hasattr(source, "__path__") else None
    return home or source


def _imports_local(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        names = [node.module or ""]
    else:
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    return any(_is_local(sys.modules[name]) for name in names if name in sys.modules)


def _is_local(module: ModuleType) -> bool:
    """Ours or the user's, as against a library's or Python's."""
    if (top := module.__name__.partition(".")[0]) in OURS:
        return True
    if top in sys.stdlib_module_names or not (file := getattr(module, "__file__", None)):
        return False
    path = Path(file)
    installed = path.is_relative_to(sysconfig.get_path("purelib"))
    return not installed and {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _aliases(node: ast.stmt) -> list[str]:
    names = node.names if isinstance(node, ast.ImportFrom) else []
    return [f"{alias.asname} = {alias.name}" for alias in names if alias.asname]


def _claim_names(tree: ast.Module, module: str, defined: dict[str, tuple[str, str]]) -> None:
    """In one file, a later definition would silently take the place of an earlier one."""
    for node in tree.body:
        names = [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
        if isinstance(node, ast.Assign | ast.AnnAssign):
            stored = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
            names = [x.id for x in stored if isinstance(x.ctx, ast.Store)]
        for name in names:
            first, code = defined.setdefault(name, (module, ast.dump(node)))
            if first != module and code != ast.dump(node):
                raise UserError(
                    f"cannot export this network, since both {first} and {module} define {name}. "
                    "Rename yours."
                )
