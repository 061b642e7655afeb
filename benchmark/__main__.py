"""The `delta-bench` command, which hands over to the module of the same name."""

import argparse
import ast
import importlib
import sys
import textwrap
from functools import partial
from pathlib import Path
from typing import NoReturn

from benchmark.support.revision import version
from benchmark.support.terminal import run_command

COMMANDS = (
    *("sweep", "status", "report", "train", "tune", "relabel", "apply"),
    *("compare", "score", "verify"),
    *("sample", "classify", "export", "balance", "data", "doctor", "check", "speed", "gpu"),
)


def usage(command: str) -> str:
    """Its module's docstring, read from the source, since importing them all takes seconds."""
    source = Path(__file__).with_name(f"{command}.py").read_bytes()
    return ast.get_docstring(ast.parse(source)) or ""


def _listing() -> str:
    lines = ["commands:"]
    for command in COMMANDS:
        summary, examples, *_ = usage(command).split("\n\n")
        start = f"  {command:10}"
        lines += [textwrap.fill(summary, 80, initial_indent=start, subsequent_indent=" " * 12)]
        lines += [textwrap.indent(textwrap.dedent(examples), " " * 14), ""]
    return "\n".join([*lines, "`delta-bench COMMAND --help` says more about one."])


def main() -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="delta-bench",
        usage="%(prog)s COMMAND [key=value ...]",
        description="Train and compare class-conditional diffusion models on weak labels.",
        epilog=_listing(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version()}")
    parser.add_argument("command", metavar="COMMAND", choices=COMMANDS, help="one of those below")
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    run_command(partial(importlib.import_module(f"benchmark.{command}").main, sys.argv[2:]))


if __name__ == "__main__":
    main()
