"""How the readers of images and labels speak to their user."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Remarks:
    """This words notes and problems for a function's caller. The commands have a subclass."""

    notes: list[str] = field(default_factory=list)

    def note(self, text: str, examples: Sequence[str]) -> None:
        """Record a guess that the user should check, if there are any examples of it."""
        if examples:
            more = f" and {len(examples) - 3:,} more" if examples[3:] else ""
            self.notes.append(f"{text}: {', '.join(examples[:3])}{more}")

    def problem(self, text: str) -> None:
        raise ValueError(text)

    def setting(self, name: str, value: str | None = None) -> str:
        """Write an option as this user would type it."""
        return name if value is None else f"{name}={value!r}"

    def choosing(self, role: str, heading: str) -> str:
        """Say how this user picks the table's column of files or of labels."""
        return f"Pass one column, as in table[{heading!r}]"
