"""A program written for the first release keeps working. names.txt lists what that one offered."""

import importlib
import inspect
import pickle
import re
import warnings
from functools import reduce
from pathlib import Path

import pytest

from benchmark import deprecations
from benchmark.config.grids import Block

LINES = Path(__file__).with_name("names.txt").read_text().splitlines()
RENAMED = {
    f"benchmark.{path}": {old: new}
    for (old, new), paths in deprecations.ARGUMENTS.items()
    for path in paths.split()
}


def fetch(module, name):
    """The object, and the warnings that asking for it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = reduce(getattr, name.split("."), importlib.import_module(module))
    return found, [str(one.message) for one in caught if " is now " in str(one.message)]


def misfit(function, written):
    """Why some call that the released signature allowed would now fail or mean something else."""
    renamed = RENAMED.get(f"{function.__module__}.{function.__qualname__}", {})
    now = inspect.signature(function)
    now = now.replace(parameters=[p for p in now.parameters.values() if p.name != "self"])
    old = [renamed.get(x.rstrip("="), x.rstrip("=")) for x in written]
    required = [name for name, x in zip(old, written, strict=True) if x[0] != "*" and x[-1] != "="]
    stars = [index for index, x in enumerate(old) if x[0] == "*"]
    positional = old[: min(stars, default=len(old))]
    if list(now.parameters)[: len(positional)] != positional:
        return f"its first arguments are no longer {positional}"
    for names in (required, [name for name in old if name[0] != "*"]):
        try:
            now.bind(**dict.fromkeys(names))
        except TypeError as error:
            return str(error)
    return None


def test_every_released_name_takes_its_released_arguments():
    faults = []
    for line in LINES:
        module, name, arguments = re.fullmatch(r"(.*):([\w.]+)(\(.*\))?", line).groups()
        found, _ = fetch(module, name)
        if arguments and (why := misfit(found, re.findall(r"[^(), ]+", arguments))):
            faults.append(f"{line}: {why}")
    assert len(LINES) > 1000
    assert not faults, "\n".join(faults)


def test_a_changed_signature_would_be_noticed():
    def released(a, b, c=0): ...

    assert misfit(released, ["a", "b", "c="]) is None
    for written in (["b", "a"], ["a", "b="], ["a", "b", "*", "d="]):
        assert misfit(released, written)


def test_a_moved_name_warns_once_and_gives_a_name_that_does_not():
    moved = 0
    for module, name in {re.match(r"(benchmark.*):(\w+)|", x).groups() for x in LINES} - {
        (None,) * 2
    }:
        found, said = fetch(module, name)
        if said:
            (message,) = said
            old, new = message.split(" is now ")
            assert old == f"{module}.{name}"
            assert fetch(*new.rsplit(".", 1)) == (found, [])
            moved += 1
    assert moved > 250


def test_every_line_of_the_table_leads_somewhere():
    for new in deprecations.MODULES:
        assert importlib.import_module(f"benchmark.{new}").__file__
    for new in deprecations.NAMES.values():
        assert fetch(*f"benchmark.{new}".rsplit(".", 1))[1] == []


def test_the_warning_points_at_the_users_line_and_each_form_of_import_works():
    names = {}
    program = (
        "from benchmark.runs.survey import Standing\n"
        "import benchmark.planning.cell\n"
        "from benchmark import downloads\n"
        "from benchmark.training.build import build_data, build_method\n"
        "from benchmark.folders.squares import *\n"
        "cell, found = benchmark.planning.cell.Cell, downloads.find\n"
    )
    with pytest.warns(DeprecationWarning, match=" is now ") as caught:
        exec(compile(program, "mine.py", "exec"), names)
    assert {one.filename for one in caught if " is now " in str(one.message)} == {"mine.py"}
    assert names["Standing"].__name__ == "CellStatus"
    assert {"squares", "with_channels"} <= names.keys()


def test_what_never_existed_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("benchmark.planning.nothing")
    for module in ("benchmark.planning.cell", "benchmark.training.build"):
        assert not hasattr(importlib.import_module(module), "nothing")


def test_a_renamed_argument_and_attribute_work_under_their_old_name():
    with pytest.warns(DeprecationWarning, match="`stand_in` is now `substitute`"):
        block = Block(["a"], ["b"], ["c"], stand_in=False)
    assert block == Block(["a"], ["b"], ["c"], substitute=False) != Block(["a"], ["b"], ["c"])
    with pytest.warns(DeprecationWarning, match="`stand_in` is now `substitute`"):
        assert block.stand_in is False


def test_a_pickle_that_names_an_old_module_opens():
    with pytest.warns(DeprecationWarning, match="benchmark.config.grids.Block"):
        assert pickle.loads(b"cbenchmark.planning.grids\nBlock\n.") is Block
