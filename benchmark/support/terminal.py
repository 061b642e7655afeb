"""Talking to the user. Results go to stdout; progress, notes and errors to stderr."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, Task, TimeRemainingColumn
from rich.table import Table

from benchmark.errors import explain

UNLIMITED_COLUMNS = 10_000
# A note at this level stands in for a bar. A level survives the pipe from a sweep's worker.
PLAIN_PROGRESS = logging.INFO + 1


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == PLAIN_PROGRESS and Console(stderr=True).is_interactive:
            return
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, since rich swaps it to print above its bars.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def show_notes() -> None:
    logging.getLogger("benchmark").addHandler(_Notes())
    logging.getLogger("benchmark").setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")


def run_command(main: Callable[[], int]) -> NoReturn:
    """Exit with `main`'s status. A user's mistake gets its message, and no traceback."""
    show_notes()
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("Stopped. The same command carries on from what was saved.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # The reader has gone, as `head` does.
        os._exit(141)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Put this around a worker's import of torch, whose objects would take 2 s to collect."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def print_table(table: Table) -> None:
    """Print it at its natural width, since rich would cut digits off to fit the window."""
    console = Console(markup=False, emoji=False, highlight=False, width=UNLIMITED_COLUMNS)
    console.print(table)


def print_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a plain table. With thousands of rows, one of rich's would take seconds."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for line in [header, ["-" * width for width in widths], *rows]:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def passes(name: str, check: Callable[[], str | None]) -> bool:
    """Run a check and print its verdict, with what it says. A fault in code is raised as well."""
    try:
        verdict, said = "ok", check()
    except Exception as error:
        verdict, said = "FAILED", explain(error)
        if said is None:
            print(f"FAILED  {name}", flush=True)
            raise
    line = f"{verdict:8}{name}: {said}" if said else f"{verdict:8}{name}"
    print(line.replace("\n", "\n" + 8 * " "), flush=True)
    return verdict == "ok"


def confirm(question: str) -> bool:
    """Off a terminal there is nobody to ask, and the answer is yes."""
    if not (sys.stdin and sys.stdin.isatty()):
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


class Bars:
    """A progress bar for each running cell. Off a terminal nothing is drawn."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def update(self, title: str, stage: str, done: int, total: int) -> None:
        """A stage that starts again gets a new bar, or its time left would be the old one's."""
        bar, text = self._bar(title), escape(f"{title}: {stage}")
        if bar and (bar.description, bar.total) == (text, total) and done >= bar.completed:
            self._progress.update(bar.id, completed=done)
        else:
            self.remove(title)
            self._progress.add_task(text, total=total, completed=done, title=title)

    def remove(self, title: str) -> None:
        if bar := self._bar(title):
            self._progress.remove_task(bar.id)

    def _bar(self, title: str) -> Task | None:
        return next((bar for bar in self._progress.tasks if bar.fields["title"] == title), None)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield Bars(progress)


def size_text(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def hours_text(hours: float) -> str:
    if hours < 0.001:
        return "<0.001"
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
