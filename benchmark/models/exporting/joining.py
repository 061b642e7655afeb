"""One Python file with some definitions, and all of our code or the user's that they need.

An export so runs the very code that was trained, and not a copy that could drift from it.
"""

import ast
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmark.errors import UserError

OURS = ("delta_core", "baselines", "benchmark")


def joined_source(definitions: Iterable[Callable[..., Any]]) -> str:
    """Each is a class or a function at the top of its module."""
    joiner = _Joiner()
    for one in definitions:
        joiner.add(sys.modules[one.__module__], one.__name__)
    return "\n\n\n".join([*joiner.futures, "\n".join(joiner.imports), *joiner.parts]) + "\n"


class _Joiner:
    """A statement comes after those that it needs."""

    def __init__(self) -> None:
        self.futures: dict[str, None] = {}
        self.imports: dict[str, None] = {}
        self.parts: list[str] = []
        self._modules: dict[str, tuple[list[str], list[ast.stmt]]] = {}
        self._seen: set[tuple[str, str]] = set()
        self._added: set[ast.stmt] = set()
        self._defined: dict[str, tuple[str, str]] = {}

    def add(self, module: ModuleType, name: str) -> None:
        if (module.__name__, name) in self._seen:
            return
        self._seen.add((module.__name__, name))
        lines, body = self._parsed(module)
        for node in [node for node in body if name in _bound(node)]:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_import(module, node, name)
            elif node not in self._added:
                self._added.add(node)
                self._add_statement(module, node, lines)

    def _parsed(self, module: ModuleType) -> tuple[list[str], list[ast.stmt]]:
        if module.__name__ not in self._modules:
            source = inspect.getsource(module)
            body = ast.parse(source).body
            for node in [node for node in body if isinstance(node, ast.ImportFrom)]:
                if node.names[0].name == "*":
                    raise _unusable(module, node)
                self.futures |= {ast.unparse(node): None} if node.module == "__future__" else {}
            self._modules[module.__name__] = source.split("\n"), body
        return self._modules[module.__name__]

    def _add_statement(self, module: ModuleType, node: ast.stmt, lines: list[str]) -> None:
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name):
                self.add(module, inner.id)
            elif isinstance(inner, ast.Import | ast.ImportFrom) and any(
                _is_local(_source(module, inner, alias)) for alias in inner.names
            ):
                raise _unusable(module, inner)
        first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
        for name in _bound(node):
            self._claim(name, module, ast.dump(node))
        self.parts.append("\n".join(lines[first - 1 : node.end_lineno]))

    def _add_import(self, module: ModuleType, node: ast.Import | ast.ImportFrom, name: str) -> None:
        for alias in [alias for alias in node.names if _alias(alias) == name]:
            if not _is_local(source := _source(module, node, alias)):
                one = f"import {ast.unparse(alias)}"
                one = f"from {node.module} {one}" if isinstance(node, ast.ImportFrom) else one
                self.imports[one] = None
            elif isinstance(node, ast.Import) or inspect.ismodule(vars(module)[name]):
                raise _unusable(module, node)
            else:
                self.add(importlib.import_module(source), alias.name)
                self.parts += [f"{alias.asname} = {alias.name}"] if alias.asname else []

    def _claim(self, name: str, module: ModuleType, code: str) -> None:
        """In one file, a later definition would silently take the place of an earlier one."""
        first, known = self._defined.setdefault(name, (module.__name__, code))
        if first != module.__name__ and known != code:
            raise UserError(
                f"cannot export this network, since both {first} and {module.__name__} define "
                f"{name}. Rename yours."
            )


def _bound(node: ast.AST) -> set[str]:
    """The module's names that a statement defines, or changes as in `TABLE[key] = value`."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {_alias(alias) for alias in node.names}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    if isinstance(node, ast.expr) or _is_main_guard(node):
        return set()
    return {name for inner in ast.iter_child_nodes(node) for name in _bound(inner)}


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _alias(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _source(module: ModuleType, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.Import):
        return alias.name
    return importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)


def _is_local(name: str) -> bool:
    """Ours or the user's, as against a library's or Python's."""
    if (top := name.partition(".")[0]) in OURS:
        return True
    spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
    if not spec or not (place := spec.origin or min(spec.submodule_search_locations or [""])):
        return False
    installed = Path(place).is_relative_to(sysconfig.get_path("purelib"))
    return not installed and {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _unusable(module: ModuleType, node: ast.stmt) -> UserError:
    return UserError(
        f"cannot export the import on line {node.lineno} of {module.__file__}.\n"
        "Write it at the top of the file, as `from MODULE import NAME` of classes and functions."
    )
