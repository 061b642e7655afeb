"""Score samples or predictions that other code has made, as a result that tables show.

  delta-bench score dataset=cifar10 annotation=sym40 seed=0 name=Mine samples=DIR predictions=FILE

First get the cell's images and labels with `delta-bench data`, the same settings and out_dir=DIR.
Its README.txt describes the files to give here. The profile is latent, or quick for fashion_mini,
unless you name one. Say what the method took with pretrained=[NAME,...], seconds=N and
tuning_trials=N. An earlier result of other files is replaced only with overwrite=true.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchmark.config.arguments import parse_arguments
from benchmark.config.cell import ELSEWHERE, Component
from benchmark.config.plan import plan_outside
from benchmark.config.settings import as_names, home_expanded, require_count
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError
from benchmark.reporting.grid_report import show_results
from benchmark.support.terminal import run_command

OWN = ("name", "samples", "predictions", "pretrained", "seconds", "tuning_trials")
LONGEST_NAME = 60


def main(argv: Sequence[str] | None = None) -> int:
    defaults = dict.fromkeys(OWN) | {"overwrite": False}
    cell, site, s = plan_outside(parse_arguments(argv, "score", __doc__), defaults)
    files = [s[key] and home_expanded(s[key]) for key in ("samples", "predictions")]
    if not any(files):
        raise UserError("name what to score: samples=DIR, predictions=FILE, or both")
    cell, seconds = replace(cell, method=_method(s)), s["seconds"]
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < 1e12):
        raise UserError(f"seconds must be a positive number, not {seconds}")

    from benchmark.outside.scoring import score_output  # It needs torch, which takes seconds.

    extras = {"seconds": seconds and {"training": seconds}}
    path = score_output(cell, site, files[0], files[1], extras, s["overwrite"])
    show_results([path], "Scores")
    print(f"Result: {path}")
    return 0


def _method(s: Mapping[str, Any]) -> Component:
    name = str(s["name"] or "")
    if not re.search(r"\w", name) or len(name) > LONGEST_NAME:
        raise UserError(f"name the method in at most {LONGEST_NAME} characters: name=NAME")
    if re.sub(r"\W", "_", name.lower()) in Catalogue().names("method"):
        raise UserError(f"{name} is one of the built-in methods. Choose another name.")
    display: dict[str, Any] = {"label": name, "position": None, "at_once": True}
    if pretrained := as_names(s["pretrained"]):
        display["pretrained"] = pretrained
    if (trials := s["tuning_trials"]) is not None:
        require_count("tuning_trials", trials, least=0)
        display["report"] = {"tuning_trials": trials}
    return Component(name, ELSEWHERE, {}, 1, display)


if __name__ == "__main__":
    run_command(main)
