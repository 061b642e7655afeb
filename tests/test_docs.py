"""The manual's examples and commands work."""

import importlib
import json
import pkgutil
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

import pytest
import torch
import yaml
from helpers import LIGHT_EVALUATION, read_json
from manual import EXAMPLE, PAGES, REFERENCE, ROOT, load_hooks, page

from benchmark import balance, compare, relabel, score
from benchmark.__main__ import COMMANDS
from benchmark.config.arguments import parse_arguments
from benchmark.config.declarations import Declarations, InReport
from benchmark.config.metadata import NOT_SETTINGS
from benchmark.config.plan import (
    plan_data,
    plan_grid,
    plan_outside,
    plan_report,
    plan_runs,
)
from benchmark.config.search import plan_search
from benchmark.config.settings import Evaluation, SpaceSettings, Training
from benchmark.config.speed_plans import plan_gpu_report, plan_speed
from benchmark.errors import UserError
from benchmark.evaluation import extractors
from benchmark.evaluation.extractors import Features
from benchmark.reporting import load_results
from benchmark.reporting.results import result_files

FEW_IMAGES = ["evaluation.samples_per_class=4", "evaluation.accuracy_images=8"]
SHORT_CHECK = ["steps=10", *FEW_IMAGES]
TINY_BUDGET = ["steps=2", "extractor=none", "method.network.width=16", *FEW_IMAGES]
TINY_BUDGET += LIGHT_EVALUATION


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def shell_lines(name):
    return "".join(blocks(name, "sh")).replace("\\\n", " ").splitlines()


def executed(code):
    names = {"__name__": __name__}
    exec(code, names)
    return names


class Reader:
    """Types the manual's lines in this process. What would be slow is planned instead of run."""

    def __init__(self, cache):
        self.cache, self.variables = cache, {}

    def types(self, line):
        expanded = re.sub(r"\$(\w+)", lambda name: self.variables[name[1]], line)
        match shlex.split(expanded, comments=True):
            case ["delta-bench", command, *argv]:
                self.delta_bench(command, argv)
            case ["make", *argv]:
                self.make(argv)
            case ["torchrun", *argv]:
                command, *settings = argv[argv.index("-m") + 1 :]
                plan_runs(parse_arguments(settings, command.removeprefix("benchmark."), None))
            case ["source", ".venv/bin/activate"] | ["tensorboard", "--logdir", "results"]:
                pass
            case ["pip", "install", what]:
                extras = tomllib.loads(page("pyproject.toml"))["project"]["optional-dependencies"]
                assert what.strip(".[]") in extras
            case ["python", script, *argv]:
                assert " ".join([script, *argv]) in page(script)  # as its own usage has it
            case ["head" | "cp", *_] as words:
                subprocess.run(words, check=True)
            case _:
                name, command = re.fullmatch(r"(\w+)=\$\((.*)\)", line).groups()
                said = subprocess.check_output(command, shell=True, text=True)
                self.variables[name] = said.strip()

    def make(self, argv):
        recipe = subprocess.check_output(["make", "--dry-run", *argv], cwd=ROOT, text=True)
        for command, rest in re.findall(r"(?:-m benchmark\.|bin/delta-bench )(\w+)(.*)", recipe):
            self.delta_bench(command, shlex.split(rest))

    def delta_bench(self, command, argv):
        assert command in COMMANDS
        argv = [*argv, self.cache, "download=false"]
        arguments = parse_arguments(argv, command, None)
        values, main = arguments.values, importlib.import_module(f"benchmark.{command}").main
        if command == "relabel":
            plan_runs(relabel.with_defaults(arguments))
        elif command == "balance":
            own = {key: x for key, x in values.items() if key not in ("out_dir", "dry_run")}
            assert balance.plan_balance(replace(arguments, values=own)).cells[0].renderer
        elif command in ("train", "tune") and values.keys() & {"profile", "site", "hydra/launcher"}:
            (plan_search if command == "tune" else plan_runs)(arguments)
        elif command in ("data", "score") and values.keys() & {"out_dir", "samples"}:
            own = dict.fromkeys(["out_dir", *score.OWN])
            assert plan_outside(arguments, own)[0].profile == "latent"
        elif command in ("compare", "verify", "report"):
            folders = {"results_dir": str(REFERENCE)}
            plan_report(replace(arguments, values=values | folders), dict.fromkeys(compare.OWN))
        elif command == "data" and values.get("dataset") not in ("folder", "fashion_mini"):
            plan_data(arguments)
        elif command == "doctor":
            plan_grid(replace(arguments, values={k: x for k, x in values.items() if k != "trial"}))
        elif command == "speed":
            plan_speed(arguments)
        elif command == "gpu":
            plan_gpu_report(arguments)
        else:
            if command == "train":
                plan_runs(arguments)  # as written, since the budget would hide a wrong value
            budget = [x for x in TINY_BUDGET if not ("method.network" in values and "width" in x)]
            added = {"sweep": ["dry_run=true"], "train": budget, "check": SHORT_CHECK}
            added["tune"] = [*budget, "trials=1", f"metric={values.get('metric', 'accuracy')}"]
            assert main([*argv, *added.get(command, [])]) == 0


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        executed(blocks("docs/own_data.md", "python")[0])
    (folder / "decisions.csv").write_text("file,decision\n0.png,reject\n")
    return folder


@pytest.fixture(scope="module")
def manual_cache(cache):
    """The judge here is barely trained, so other tests share only the networks' counts."""
    shared = Path(cache.removeprefix("cache_dir="))
    own = shared.with_name(f"{shared.name}-manual")
    for folder in (shared / "flops", own):
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):  # Another worker may have made it.
        (own / "flops").symlink_to(shared / "flops")
    return f"cache_dir={own}"


@pytest.fixture
def reader(manual_cache, tmp_path, monkeypatch):
    """In an empty folder, which holds the files that the manual says to save."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(extractors, "STEPS", 10)  # This is how long a judge trains.
    saved = r"(?s)`(?:~/)?(lab/[\w/.]+)`[^`]*```\w+\n(.*?)```"
    for name, text in re.findall(saved, page("docs/extending.md") + page("docs/slurm.md")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    yield Reader(manual_cache)
    for module in ("smooth", "stripes", "plain", "dark"):
        sys.modules.pop(module, None)


@pytest.mark.parametrize("name", [name for name in PAGES if shell_lines(name)])
def test_a_pages_commands(name, reader, request, tmp_path):
    if "dataset.images=photos" in page(name):
        for path in request.getfixturevalue("photos").iterdir():
            (tmp_path / path.name).symlink_to(path)
    if name == "docs/own_data.md":  # `relabel` is only planned here, so this stands for its folder.
        (run := tmp_path / "results/NAME").mkdir(parents=True)
        (run / "labels.csv").write_text("file,given,inferred,action\n0.png,Bag,Coat,fix\n")
        (run / "summary.json").write_text('{"images_dir": "photos"}')
    for line in shell_lines(name):
        reader.types(line)
    for code in blocks(name, "python")[1:] if name == "docs/own_data.md" else ():
        assert executed(code)["model"].draw(["Bag"]).shape == (1, 1, 14, 14)
    for code in blocks(name, "python") if name == "docs/sampling.md" else ():
        assert len(executed(code)["images"]) == 8


@pytest.mark.parametrize(
    "line",
    [
        "make table9",
        'make demo ARGS="seed=[0]"',
        "delta-bench sweep +grid=demo methods=detla",
        "delta-bench train profile=paper dataset=cifar10 annotation=sym40 method=delta step=1",
    ],
)
def test_a_wrong_command_would_be_noticed(line, reader):
    with pytest.raises((UserError, subprocess.CalledProcessError)):
        reader.types(line)


def test_the_own_grid_cost_and_site_examples(reader, tmp_path, capsys):
    def planned(settings):
        reader.types(f"delta-bench sweep --config-dir lab +grid=mine format=json {settings}")
        return json.loads(capsys.readouterr().out)

    cells = planned("site=lab")
    assert len(cells) == 4
    assert all(cell["folder"].startswith(f"{tmp_path}/scratch/") for cell in cells)

    own = "dataset=stripes methods=smooth"
    assert planned(own)[0]["estimated_from"] is None
    (lines,) = [x.splitlines() for x in blocks("docs/extending.md", "yaml") if "cost:" in x]
    for name, line in zip(("method/smooth", "dataset/stripes"), lines, strict=True):
        path = tmp_path / f"lab/{name}.yaml"
        path.write_text(path.read_text() + line)
    assert planned(own)[0]["estimated_from"] == "counted"


def test_the_own_metric_example():
    def patched(path, *lines):
        before = "".join(f"{x[1:]}\n" for x in lines if x[0] != "+")
        after = "".join(f"{x[1:]}\n" for x in lines if x[0] != "-")
        assert page(path).count(before) == 1
        return executed(page(path).replace(before, after))

    (diff,) = blocks("docs/extending.md", "diff")
    metrics, columns = (patched(*part.splitlines()) for part in diff.split("--- ")[1:])
    real, classes = torch.randn(20, 3), torch.arange(20) % 2
    scores = metrics["generation_scores"](Features(real), classes, Features(2 * real), classes, 3)
    assert (scores["spread"], scores["cw_spread"]) == pytest.approx((2, 2))
    assert columns["chosen_metrics"](["spread"])


def test_the_library_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls, code = blocks("docs/library.md", "python")
    assert executed(calls)["logits"].shape == (10, 10)
    assert (tmp_path / "review/labels.html").exists()
    names = executed(code)
    assert len(code.splitlines()) <= 20
    assert names["accuracy"] > 0.95
    assert names["samples"].sum(3).argmax(2).flatten().tolist() == [0, 2, 4, 6]


def test_the_pandas_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = executed(blocks("docs/reproduce.md", "python")[0])
    means = names["means"].loc[("cifar10", "random", "delta"), "accuracy"]
    in_features = names["results"].query("extractor == 'space'").settings_id
    (accuracy,) = means[means.index.isin(in_features)].dropna()[:1]
    assert f"{accuracy:.2f} ±" in page(EXAMPLE / "table1.md")


def test_the_reference_describes_every_setting(caplog):
    groups = ("method", "stage", "dataset", "annotation", "extractor")
    hooks = load_hooks()
    parts = [hooks.profiles(), hooks.site("local"), *map(hooks.group, groups)]
    text = "\n".join(piece for part in parts for piece in part)
    assert caplog.messages == []
    keys = [x.name for x in fields(Training) if x.name != "space"]
    keys += [f"space.{x.name}" for x in fields(SpaceSettings)]
    keys += [f"evaluation.{x.name}" for x in fields(Evaluation)]
    assert [key for key in keys if f"| `{key}` |" not in text] == []
    assert "| `evaluation.sampler` | `heun` |" in text  # No profile's file has this default.
    assert text.count("| `method.elr_strength` | `3.0` | This is Eq. 18's lambda") == 2  # Vanilla's


def test_the_formats_name_every_key(reader, capsys):
    reader.types("delta-bench status +grid=demo format=json")
    status = json.loads(capsys.readouterr().out)[0]
    stored = {key for path in result_files(REFERENCE) for key in read_json(path)}
    declared = set(NOT_SETTINGS) - {"kind", "given_kind", "_size_"}  # these are not a method's
    declared |= {x.name for x in fields(Declarations) if x.name != "report"}
    declared |= {f"report.{x.name}" for x in fields(InReport)}
    columns = [name for name in load_results(REFERENCE / "photos") if "." not in name]
    keys = {*status, *stored, "settings_format", *declared, *columns}
    assert [key for key in keys if not re.search(rf"\b{key}[`:]", page("docs/formats.md"))] == []


def test_the_supported_names_exist():
    for name in load_hooks().SUPPORTED_IN_BENCHMARK:
        assert pkgutil.resolve_name(name)


def test_every_page_that_the_source_names_exists():
    folders = ("benchmark", "baselines", "delta_core", "scripts", "sweeps")
    sources = [x for top in folders for x in (ROOT / top).rglob("*")]
    sources = [x for x in sources if x.suffix in (".py", ".yaml", ".html")]
    named = [(x, name) for x in sources for name in re.findall(r"docs/\w+\.md", page(x))]
    assert [(str(x.relative_to(ROOT)), name) for x, name in named if name not in PAGES] == []


@pytest.mark.parametrize("name", PAGES)
def test_every_file_that_a_page_names_exists(name):
    """`make docs` checks the links between pages, but not the README's, nor paths in the text."""
    for path in re.findall(r"`((?!lab/)\w+/[\w/]+\.py)`", page(name)):
        assert (ROOT / path).exists() or (ROOT / "benchmark" / path).exists(), path
    for file, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page(name)):
        target = (ROOT / name).parent / file
        assert target.exists(), file
        if anchor and name == "README.md":
            headings = re.findall(r"(?m)^#+ (.*)", page(target))
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]


def test_the_citation_has_the_packages_version():
    version = tomllib.loads(page("pyproject.toml"))["project"]["version"]
    assert yaml.safe_load(page("CITATION.cff"))["version"] == version
