"""An import's limits, and what it finds: problems, which are listed together, and notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmark.errors import UserError
from benchmark.support.terminal import counted
from delta_core.data.remarks import Remarks

MOST_IMAGES = 1_000_000
MOST_ROWS = 10 * MOST_IMAGES  # A table may have a row for each vote.
MOST_TABLE_BYTES = 250_000_000
MOST_PARQUET_BYTES = 8_000_000_000  # A file is read whole, and a set may have any number of them.

MOST_SHOWN = 100


class DataError(UserError):
    """The message shows the first `MOST_SHOWN` problems, and `listing()` gives them all."""

    def __init__(self, heading: str, problems: Sequence[str]) -> None:
        self.heading, self.problems = heading, problems
        super().__init__(self.listing(MOST_SHOWN))

    def listing(self, most: int | None = None) -> str:
        lines = [f"{counted(len(self.problems), 'problem')} in {self.heading}:"]
        lines += [f"  {problem}" for problem in self.problems[:most]]
        if most is not None and self.problems[most:]:
            lines.append(
                "  ... `delta-bench data`, with the same dataset settings, lists them all."
            )
        return "\n".join(lines)


@dataclass
class Findings(Remarks):
    """It collects problems by row, so that the user can mend them all in one go."""

    heading: str
    problems: list[tuple[int, str]] = field(default_factory=list)

    def problem(self, text: str, row: int = 0) -> None:
        self.problems.append((row, f"row {row}: {text}" if row else text))

    def setting(self, name: str, value: str | None = None) -> str:
        return "dataset." + super().setting(name, value).replace("'none'", "none")

    def choosing(self, role: str, heading: str) -> str:
        return f"Name one, as in {self.setting(f'{role}_column', heading)}"

    def stop_if_any(self) -> None:
        if self.problems:
            ordered = sorted(self.problems, key=lambda problem: problem[0])
            raise DataError(self.heading, [printable(text) for _, text in ordered])


def printable(name: str) -> str:
    """Escape any bytes of a file's name that are not UTF-8, so that it can be printed."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
