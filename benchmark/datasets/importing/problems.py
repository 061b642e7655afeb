"""An import's limits, and what it finds: problems, which are all told at once, and notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmark.errors import UserError
from benchmark.support.terminal import counted

MOST_IMAGES = 1_000_000
MOST_CLASSES = 1_000
MOST_PIXELS = 80_000_000  # of one file
MOST_TABLE_BYTES = 250_000_000
MOST_ARRAY_BYTES = 8_000_000_000  # of the converted images, counted in colour

MOST_SHOWN = 100


class DataError(UserError):
    """Its message may leave some of `problems` out."""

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
class Findings:
    heading: str
    problems: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def problem(self, text: str, row: int = 0) -> None:
        self.problems.append((row, f"row {row}: {text}" if row else text))

    def note(self, text: str, examples: Sequence[str]) -> None:
        """Nothing is noted if there are no examples."""
        if examples:
            more = f" and {len(examples) - 3:,} more" if examples[3:] else ""
            self.notes.append(f"{text}: {', '.join(examples[:3])}{more}")

    def stop_if_any(self) -> None:
        if self.problems:
            ordered = sorted(self.problems, key=lambda problem: problem[0])
            raise DataError(self.heading, [printable(text) for _, text in ordered])


def printable(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
