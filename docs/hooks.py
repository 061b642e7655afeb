"""MkDocs hooks that fill the manual's reference from the code and the YAML files.

A line `<!-- generate: NAME ARGUMENTS -->` in a page becomes what `GENERATORS[NAME]` returns.

A YAML file's opening comment, up to a blank line, describes the file. The comment above a key
describes that setting. A key with no comment takes the one in the file that its own extends, or
else in the first file of the group that has one. A line `# key: null` stands for a setting that may
be typed but is not in the file.
"""

import importlib
import inspect
import json
import logging
import math
import pkgutil
import re
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import MISSING, fields
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from benchmark.__main__ import COMMANDS, usage
from benchmark.config.declarations import BLOCK
from benchmark.config.grids import load_grid
from benchmark.config.metadata import NOT_SETTINGS
from benchmark.config.settings import Evaluation, flatten
from benchmark.config.yaml_files import Catalogue

log = logging.getLogger("mkdocs.hooks")  # in a strict build, a warning here is an error

ROOT = Path(__file__).parents[1]
PROFILES = ("quick", "latent", "small", "paper", "pretrained")
SUPPORTED_IN_BENCHMARK = (
    "benchmark.cleaning.clean_labels",
    "benchmark.cleaning.CleanedLabels",
    "benchmark.reporting.load_results",
    "benchmark.errors.UserError",
    "benchmark.datasets.ImageSet",
    "benchmark.datasets.Split",
    "benchmark.evaluation.extractors.Features",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages that live outside docs/."""
    for path in (ROOT / "reports" / "example").iterdir():
        if path.suffix in (".md", ".html"):
            files.append(File.generated(config, f"example/{path.name}", abs_src_path=str(path)))
    text = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "contributing.md", content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def generated(marker: re.Match[str]) -> str:
        name, *arguments = marker[1].split()
        return "\n\n".join(GENERATORS[name](*arguments))

    markdown = markdown.replace("](../reports/example/", "](example/")
    markdown = markdown.replace("](../CONTRIBUTING.md", "](contributing.md")
    markdown = re.sub(r"<!-- filled: .* -->\n", "", markdown)  # Markdown would not see the table.
    markdown = re.sub(r"<!-- generate: (.*) -->", generated, markdown)
    # Comments and captions name pages by their paths. Outside code blocks, those become links.
    link = rf"[\1]({'../' * page.file.src_uri.count('/')}\1)"
    parts = re.split(r"(?s)(```.*?```)", markdown)
    parts[::2] = [re.sub(r"(?<![\w/])docs/(\w+\.md)", link, x) for x in parts[::2]]
    return "".join(parts)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _code(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _source(group: str, name: str) -> str:
    return (ROOT / "sweeps" / group / f"{name}.yaml").read_text(encoding="utf-8")


def _uncommented(lines: Iterable[str]) -> str:
    return "\n".join(line.strip()[2:] for line in lines)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _introduction(group: str, name: str) -> str:
    return _uncommented(takewhile(_is_comment, _source(group, name).splitlines()))


def _whole_file(group: str, name: str) -> str:
    block = textwrap.indent(f"```yaml\n{_source(group, name)}```", "    ")
    return f'??? note "sweeps/{group}/{name}.yaml"\n\n{block}'


@cache
def _files(group: str) -> dict[str, dict[str, Any]]:
    """Return each file's content, in the order of the tables."""
    contents = {name: Catalogue().load(group, name) for name in Catalogue().names(group)}
    places = {name: x.get(BLOCK, x).get("position", math.inf) for name, x in contents.items()}
    return {name: contents[name] for name in sorted(places, key=places.__getitem__)}


@cache
def _comments(group: str, name: str) -> dict[str, str]:
    """Return the comment above each key that has one, by dotted key."""
    text = re.sub(r"(?m)^( *)# ([\w.]+: null)$", r"\1\2", _source(group, name))
    lines = text.splitlines()

    def walk(node: yaml.Node | None, prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            line = key.start_mark.line
            above = list(takewhile(_is_comment, reversed(lines[:line])))
            if 0 < len(above) < line and not lines[line][: key.start_mark.column].strip():
                yield prefix + key.value, " ".join(_uncommented(reversed(above)).split())
            yield from walk(value, f"{prefix}{key.value}.")

    return dict(walk(yaml.compose(text), ""))


def _described(group: str, name: str, keys: Iterable[str]) -> dict[str, str]:
    """Return the meaning of each key. A comment on a mapping covers every key inside it."""
    extended = re.findall(r"(?m)^defaults: \[(\w+)", _source(group, name))
    known = ChainMap(*(_comments(group, one) for one in (name, *extended, *_files(group))))
    meanings = {}
    for key in keys:
        if part := next((x for x in (key, key.partition(".")[0]) if x in known), None):
            meanings[part] = known[part]
        else:
            log.warning("sweeps/%s/%s.yaml needs a comment above `%s`", group, name, key)
    return meanings


def _settings(group: str, name: str, prefix: str) -> str:
    content = {k: x for k, x in _files(group)[name].items() if k not in NOT_SETTINGS}
    values = dict(flatten(content))
    meanings = _described(group, name, values)
    meanings |= {k: x for k, x in _comments(group, name).items() if k not in NOT_SETTINGS}
    rows = [
        (_code(prefix + key), _code(values[key]) if key in values else "", meaning)
        for key, meaning in meanings.items()
    ]
    return _table(("Setting", "Default", "Meaning"), rows) if rows else ""


def docstring(module: str) -> Iterator[str]:
    yield inspect.getdoc(importlib.import_module(module)) or ""


def commands() -> Iterator[str]:
    for command in COMMANDS:
        yield f"## {command}"
        yield f"```text\n{usage(command)}\n```"


def grids() -> Iterator[str]:
    catalogue = Catalogue()
    for name in catalogue.names("grid"):
        grid = load_grid(catalogue, name)
        parts = [(x.datasets, x.annotations, x.methods, x.profiles) for x in grid.blocks]
        rows = [[", ".join(map(_code, names)) for names in part] for part in parts]
        yield f"### +grid={name}"
        yield _introduction("grid", name) or f"{grid.title}."
        yield _table(("Datasets", "Annotations", "Methods", "Only in profile"), rows)
        yield _whole_file("grid", name)


def group(group: str) -> Iterator[str]:
    """Write a section for each file. A method's section begins with its module's docstring."""
    for name, content in _files(group).items():
        yield f"### {name}"
        if group in ("method", "stage"):
            yield from docstring(pkgutil.resolve_name(content["_target_"]).__module__)
        yield _introduction(group, name)
        if "takes" in content:
            yield f"It takes these kinds of labels: {', '.join(content['takes'])}."
        yield _settings(group, name, "" if group == "stage" else f"{group}.")
        yield _whole_file(group, name)


def site(name: str) -> Iterator[str]:
    yield _introduction("site", name)
    yield _settings("site", name, "")


def profiles() -> Iterator[str]:
    # A profile's file leaves out the settings of the evaluation that keep their class's default.
    unwritten = {
        f"evaluation.{x.name}": x.default for x in fields(Evaluation) if x.default is not MISSING
    }
    values = [unwritten | dict(flatten(_files("profile")[name])) for name in PROFILES]
    for name in PROFILES:
        yield f"### {name}"
        yield _introduction("profile", name)
        yield _whole_file("profile", name)
    keys = [*_comments("profile", "quick"), *(key for one in values for key in one)]
    keys = [key for key in keys if key != "families" and not key.endswith("_target_")]
    sections: dict[str, list[list[str]]] = {}
    for key, meaning in _described("profile", "quick", keys).items():
        family = re.fullmatch(r"families\.(\w+)\.(.*)", key)
        title = f"Methods of the family {family[1]}" if family else "Training and evaluation"
        shown = {
            name: "see the file" if key in ("adjustments", "recipes") else _code(one[key])
            for name, one in zip(PROFILES, values, strict=True)
            if key in one
        }
        defaults = "<br>".join(f"{name}: {value}" for name, value in shown.items())
        if len(shown) == len(PROFILES) and len(distinct := set(shown.values())) == 1:
            defaults = distinct.pop()
        typed = f"method.{family[2]}" if family else key
        sections.setdefault(title, []).append([_code(typed), defaults, meaning])
    for title, rows in sections.items():
        yield f"### {title}"
        yield _table(("Setting", "Default", "Meaning"), rows)


def library() -> Iterator[str]:
    for package, further in (("delta_core", ["losses"]), ("baselines", [])):
        yield f"## {package}"
        yield from docstring(package) if package == "delta_core" else ()
        for name in [*importlib.import_module(package).__all__, *further]:
            yield f"::: {package}.{name}"
    yield "## benchmark"
    yield from (f"::: {name}" for name in SUPPORTED_IN_BENCHMARK)


GENERATORS: dict[str, Callable[..., Iterator[str]]] = {
    function.__name__: function
    for function in (docstring, commands, grids, group, site, profiles, library)
}
