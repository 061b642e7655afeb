"""What a method's file declares about it, in the block `_declares_`, as against its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from benchmark.config.settings import record, require_choice, require_count, require_lines
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

BLOCK = "_declares_"  # The underscores keep it apart from any setting of a user's.
SECTIONS = ("table1", "table2", "table3", "cond_prior", "stress", "renderer")
FURTHER_SECTIONS = ("table2", "table3", "figure2", "figure5")


@dataclass(frozen=True)
class InReport:
    """This says where a report shows a method. docs/formats.md explains each field."""

    section: str = "table1"
    also_in: Sequence[str] = ("table2", "table3")
    proposed: bool = False
    control: bool = False
    ours: bool = False
    timing_remark: str = ""
    tuning_trials: int | None = None

    def __post_init__(self) -> None:
        require_choice("`section` in `report`", self.section, *SECTIONS)
        if isinstance(self.also_in, str | None):
            raise UserError("`also_in` in `report` must be a list such as [table2, table3]")
        for section in self.also_in:
            require_choice("each of `also_in` in `report`", section, *FURTHER_SECTIONS)


@dataclass(frozen=True)
class Declarations:
    """They plan a method's job and place it in reports. docs/formats.md explains each field."""

    position: int | None = None
    remarks: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    side_information: str | None = None
    cost: dict[str, Any] = field(default_factory=dict)
    launcher: dict[str, Any] = field(default_factory=dict)
    check: dict[str, Any] = field(default_factory=dict)
    budget: dict[str, Any] = field(default_factory=dict)
    network: str | None = None
    reuses: str | None = None
    after_training: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    samples: bool = True

    @classmethod
    def of(cls, method: Mapping[str, Any], file: str = "a method's file") -> "Declarations":
        """Read the block of a method or a stage. A null undoes what the file has inherited."""
        for key in method.keys() & {"position", "remarks", *(f"_{x.name}_" for x in fields(cls))}:
            raise UserError(f"`{key}` in {file} belongs under `{BLOCK}:`, as `{key.strip('_')}`")
        where, block = f"`{BLOCK}` in {file}", method.get(BLOCK) or {}
        require_lines(where, block)
        nulls = {x.name for x in fields(cls) if block.get(x.name) is None}
        declared = record(cls, {key: x for key, x in block.items() if key not in nulls}, where)
        if declared.position is not None:
            require_count(f"`position` of {where}", declared.position, least=0)
        record(InReport, declared.report, f"`report` of {where}")
        return declared

    @property
    def is_non_iterative(self) -> bool:
        """A method such as the probe is fitted in one go, and takes no gradient steps."""
        return self.budget.get("steps", 1) is None


@cache
def built_in_method(target: str) -> tuple[str, Declarations]:
    """Return the name and the declarations of the packaged file for a method's class.

    A user's own file for a built-in class may leave out what that one declares. Where several files
    have the class, the paper's method is meant. A user's own class has none.
    """
    packaged = Catalogue()
    files = [(name, packaged.load("method", name)) for name in reversed(packaged.names("method"))]
    found = [(name, Declarations.of(x)) for name, x in files if x["_target_"] == target]
    found.sort(key=lambda pair: pair[1].report.get("ours", False))
    return found[0] if found else (target, Declarations())
