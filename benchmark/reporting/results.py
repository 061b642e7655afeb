"""Reading result files as runs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from benchmark.config.cell import ELSEWHERE, settings_id
from benchmark.config.declarations import InReport, built_in_method
from benchmark.config.hub import short_name
from benchmark.config.swept import differing_keys, setting_text, value_of
from benchmark.runs.folder import RunFolder
from benchmark.runs.records import SETTINGS, DamagedResultError, read_result

log = logging.getLogger(__name__)

LONGEST_LIST_CHARACTERS = 24
LAMBDA = "method.elr_strength"
FINISHED_BY = "method.finished_by_version"
SMOKE_TEST = "quick"
UNLISTED = ".unlisted"  # A folder that holds this file is read only if it is named.
PROFILES = ("pretrained", "latent", "small", "paper")  # Each is closer to the paper than the last.
STRESS_ONLY = {  # The paper's tables lack these annotations.
    *("instance40", "instance_sets", "noisy_sets", "complementary", "mixed"),
    *("open_set", "open_set_clean", "long_tail", "long_tail_clean"),
}
Item = TypeVar("Item")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Run:
    """A cell as a report sees it. One that is not done has a state and no numbers.

    Most fields are entries of its result file.
    """

    settings: dict[str, Any]
    overrides: dict[str, Any]
    display: dict[str, Any]
    state: str = "done"
    path: Path | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    sample_grid: dict[str, Any] = field(default_factory=dict)
    runtime: dict[str, Any] = field(default_factory=dict)
    exhibits: dict[str, Any] = field(default_factory=dict)
    study: dict[str, Any] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    label_review: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    stage_seconds: dict[str, float] = field(default_factory=dict)
    annotators: int = 0

    @classmethod
    def of_file(cls, path: Path) -> Run:
        result = read_result(path)
        if version := result["overrides"].get(FINISHED_BY):
            # Two versions trained it, so it must not be averaged with the runs of either.
            result["settings"]["method"]["finished_by_version"] = version
        entries = {x.name: result[x.name] for x in fields(cls) if result.get(x.name) is not None}
        return cls(**entries, path=path)

    @classmethod
    def of_folder(cls, folder: RunFolder, state: str | None = None) -> Run:
        """Name the run as the YAML files do today, which may differ from its result file."""
        cell = folder.cell
        if path := folder.result():
            run = cls.of_file(path)
            marks = {key: x for key, x in run.overrides.items() if key == FINISHED_BY}
            return replace(run, overrides=cell.overrides | marks, display=cell.display())
        return cls(cell.settings(), cell.overrides, cell.display(), state or folder.state())

    def name(self, part: str) -> str:
        return self.settings[part]["name"]

    def setting(self, key: str) -> Any:
        """Look a setting up by the key that a user types. Return None if the run lacks it."""
        return self.overrides.get(key, value_of(self.settings, key))

    @property
    def study_name(self) -> str | None:
        return self.settings["evaluation"].get("study")

    @property
    def changes(self) -> dict[str, Any]:
        """These are its overrides, without one that only asks for a study."""
        return {k: x for k, x in self.overrides.items() if k != "evaluation.study"}

    @property
    def table_changes(self) -> dict[str, Any]:
        """These changes hold for its whole table, and no label or note gives them already."""
        given = ["method.", "annotation.", *self.subset]
        if self.display["dataset"]["label"].endswith(f" {self.overrides.get('dataset.variant')}"):
            given.append("dataset.variant")
        return {key: x for key, x in self.changes.items() if not key.startswith(tuple(given))}

    @property
    def subset(self) -> list[str]:
        """These overrides say that only a part of the dataset is at hand."""
        return [key for key in self.overrides if key.startswith("dataset.class_sizes.")]

    @property
    def classes(self) -> list[str]:
        """These are the classes that its pictures name."""
        return self.study.get("residual_classes") or self.sample_grid.get("classes", [])

    @property
    def space(self) -> dict[str, Any] | None:
        """Its space is None if its method saw pixels."""
        return self.settings.get("space")

    @property
    def is_rendered(self) -> bool:
        return bool(self.settings["evaluation"].get("renderer"))

    @property
    def scored_in_space(self) -> bool:
        """Its samples were features, and were scored as they were."""
        return bool(self.space) and not self.is_rendered

    @property
    def encoder(self) -> str:
        return short_name(self.space["encoder"]) if self.space else ""

    @property
    def features(self) -> str:
        """This is the short name of the features that it was scored in."""
        return self.encoder.rpartition("/")[2] if self.scored_in_space else self.extractor

    @property
    def strength(self) -> int:
        """Rank it as evidence about the paper. A user's profile is just above the smoke test."""
        if self.profile == SMOKE_TEST:
            return 0
        return 2 + PROFILES.index(self.profile) if self.profile in PROFILES else 1

    def changes_to(self, part: str) -> dict[str, Any]:
        prefix = f"{part}."
        return {k.removeprefix(prefix): x for k, x in self.changes.items() if k.startswith(prefix)}

    @property
    def is_variant(self) -> bool:
        return bool(self.changes_to("method") or self.changes_to("annotation"))

    @property
    def repeats_the_paper(self) -> bool:
        return (self.profile, self.extractor) == ("paper", "inception") and not self.changes

    @property
    def conditions(self) -> str:
        features = "" if self.features == "none" else f", {self.features} features"
        return f"profile {self.profile}{features}"

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def profile(self) -> str:
        return self.settings["profile"]

    @property
    def extractor(self) -> str:
        return self.settings["evaluation"]["extractor"]["name"]

    @cached_property
    def declared(self) -> InReport:
        """A user's own file for a built-in class goes where that class does, unless it says."""
        target, written = self.settings["method"]["_target_"], self.display["method"].get("report")
        return InReport(**written or built_in_method(target)[1].report)

    @property
    def tuning_trials(self) -> int | None:
        """A result of a built-in method may be older than its declaration."""
        name, built_in = built_in_method(self.settings["method"]["_target_"])
        if self.declared.tuning_trials is None and name == self.name("method"):
            return built_in.report.get("tuning_trials")
        return self.declared.tuning_trials

    @property
    def side_information(self) -> str | None:
        return self.display["method"].get("side_information")

    @property
    def method_label(self) -> str:
        """A star marks a method that is given side information, and a dagger a pretrained one."""
        marks = ("*" if self.side_information else "") + ("†" if self.pretrained else "")
        return self.display["method"]["label"] + marks + "‡" * self.is_from_elsewhere

    @property
    def is_from_elsewhere(self) -> bool:
        return self.settings["method"]["_target_"] == ELSEWHERE

    @property
    def pretrained(self) -> list[str]:
        return self.display["method"].get("pretrained", [])

    @property
    def table_budget(self) -> dict[str, Any]:
        """If its method has a budget of its own, this is the budget of the others in its table."""
        return self.display["method"].get("table_budget", {})

    @cached_property
    def id(self) -> str:
        return settings_id(self.settings)

    @cached_property
    def row_id(self) -> str:
        """Runs share this when they differ in the seed alone. Only those may be averaged."""
        return settings_id(self.settings | {"seed": None})

    def about(self) -> dict[str, Any]:
        """Return the columns that name it in a CSV file or a data frame."""
        return {
            **{part: self.name(part) for part in ("dataset", "annotation", "method")},
            **{key: self.settings[key] for key in ("seed", "profile", "steps", "split")},
            "extractor": self.extractor,
            "overrides": describe_overrides(self.overrides),
            "settings_id": self.row_id,
            "pretrained": ", ".join(self.pretrained),
            "path": str(self.path),
        }


def result_files(*folders: Path) -> list[Path]:
    """Find the results at any depth, but not inside a run or in a folder marked `UNLISTED`."""
    found = []
    for folder in folders:
        if own := [*folder.glob("result.json"), *folder.glob("result.*.json")]:
            found += sorted(own)
        elif not (folder / SETTINGS).exists():
            found += result_files(*filter(_is_listed, sorted(folder.glob("[!.]*"))))
    return found


def _is_listed(path: Path) -> bool:
    is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    return path.is_dir() and not is_loop and not (path / UNLISTED).exists()


def read_runs(paths: Iterable[Path], skipped: list[Path] | None = None) -> list[Run]:
    """A damaged file is named and skipped. A copy of a run does not count as another seed."""
    skipped = [] if skipped is None else skipped
    runs: dict[str, Run] = {}
    for path in paths:
        try:
            run = Run.of_file(path)
        except (DamagedResultError, OSError) as error:
            log.warning("%s; skipped", error)
            skipped.append(path)
            continue
        first = runs.setdefault(run.id, run)
        if first.metrics != run.metrics:
            log.warning("%s is the same cell as %s, with other numbers; skipped", path, first.path)
            skipped.append(path)
    return list(runs.values())


def describe_overrides(overrides: dict[str, Any]) -> str:
    return ", ".join(format_override(key, value) for key, value in overrides.items())


def brief_overrides(overrides: dict[str, Any]) -> str:
    """Describe overrides for a label, which gives only the length of a long list."""

    def brief(value: Any) -> Any:
        is_long = isinstance(value, list) and len(setting_text(value)) > LONGEST_LIST_CHARACTERS
        return f"[{len(value)} values]" if is_long else value

    return describe_overrides({key: brief(value) for key, value in overrides.items()})


def format_override(key: str, value: Any) -> str:
    return f"{key}={setting_text(value)}"


def swept_in(runs: Iterable[Run]) -> list[str]:
    return differing_keys([(run.overrides, run.settings) for run in runs])


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group the items, in the order in which their keys first appear."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def section_of(run: Run) -> str:
    """Name the one table or figure that is sure to show the run."""
    if run.study_name:
        return "table5" if run.study_name == "schedules" else "figure1"
    if run.declared.section == "renderer":  # It shows as a row of the tables that it drew for.
        return "renderer"
    section, draws = run.declared.section, run.pretrained and "samples" in run.protocol
    if section == "table1" and LAMBDA in run.overrides and len(run.changes_to("method")) == 1:
        return "lambda"
    if run.name("annotation") in STRESS_ONLY or section == "stress":
        return "stress"
    on_peoples_labels = run.name("annotation") == "real" and section != "cond_prior"
    return "table4" if on_peoples_labels and not draws else section
