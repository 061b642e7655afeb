"""The package as users install it, away from the checkout. The docs' examples run word for word."""

import csv
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from helpers import TESTS, read_json

from benchmark.__main__ import COMMANDS

ROOT = TESTS.parent
SHORT = "resolution=14 steps=20 evaluation.samples_per_class=20 evaluation.accuracy_images=50"
SHORT += " evaluation.sampler_steps=2 evaluation.noise_levels=2"


def call(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


class User:
    """With a new environment, which borrows this one's dependencies to save gigabytes."""

    def __init__(self, folder, requirement, home):
        self.venv, self.home = folder / "venv", home
        call(sys.executable, "-m", "venv", "--without-pip", self.venv)
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": self.venv}))
        pip = [sys.executable, "-m", "pip", "--python", self.venv / "bin/python"]
        call(*pip, "install", "--no-deps", requirement)
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        where = self.types("python -c 'import benchmark; print(benchmark.__file__)'", folder)
        assert Path(where.strip()).is_relative_to(self.venv)

    def types(self, commands, folder):
        env = {k: x for k, x in os.environ.items() if not k.startswith(("PYTHONPATH", "XDG_"))}
        env |= {"HOME": str(self.home), "PATH": f"{self.venv / 'bin'}:{env['PATH']}"}
        return call("bash", "-ec", commands, cwd=folder, env=env)

    def runs(self, code, folder):
        (folder / "example.py").write_text(code)
        return self.types("python example.py", folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What git would hold if the working tree were committed now."""
    folder = tmp_path_factory.mktemp("repository")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file() and not name.startswith("results/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit = "git -c user.name=test -c user.email=test@localhost commit --quiet -m test"
    call("bash", "-ec", f"git init --quiet; git add --all; {commit}", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def from_wheel(repository, home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return User(folder, next(folder.glob("*.whl")), home)


@pytest.fixture(scope="module")
def from_git(repository, home, tmp_path_factory):
    return User(tmp_path_factory.mktemp("git"), f"git+{repository.as_uri()}", home)


def blocks(name, heading):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.mark.parametrize("installed", ["from_wheel", "from_git"])
def test_the_command_gives_its_version_and_its_help(request, installed, tmp_path):
    user = request.getfixturevalue(installed)
    assert Path(user.types("command -v delta-bench", tmp_path).strip()).is_relative_to(user.venv)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    said = user.types("delta-bench --version", tmp_path)
    assert said.split()[:2] == ["delta-bench", project["version"]]
    listing = user.types("delta-bench --help", tmp_path)
    assert all(f"delta-bench {command}" in listing for command in COMMANDS)
    usage = user.types("delta-bench status --help", tmp_path)
    assert usage == user.types("python -m benchmark.status --help", tmp_path)
    assert "delta-bench status" in usage


def test_git_installs_what_the_wheel_does(from_wheel, from_git):
    """So the examples need to run with only one of them."""

    def contents(user):
        files = [x for x in files_under(user.packages) if x.suffix != ".pyc"]
        ours = [x for x in files if not x.parts[0].endswith(".dist-info")]
        return {path: (user.packages / path).read_bytes() for path in ours}

    installed = contents(from_wheel)
    assert Path("sweeps/grid/demo.yaml") in installed
    assert contents(from_git) == installed


def test_the_demo_writes_only_here_and_in_the_cache(from_git, tmp_path):
    user = from_git
    before = files_under(user.venv)
    user.types(f"python -m benchmark.sweep +grid=demo {SHORT}", tmp_path)
    assert {path.parts[0] for path in files_under(tmp_path)} == {"results", "reports"}
    assert (tmp_path / "reports/demo_samples.png").exists()
    assert len(list(tmp_path.glob("results/*/labels.csv"))) == 3
    assert {path.parts[0] for path in files_under(user.home)} == {".cache"}
    assert files_under(user.venv) == before


def test_the_own_data_example(from_wheel, tmp_path):
    make, commands, load = blocks("own_data.md", "An example")
    from_wheel.runs(make, tmp_path)
    said = from_wheel.types(commands, tmp_path)
    assert "Not computed: FD" in said
    (run,) = (tmp_path / "results").glob("folder-*")
    with (run / "labels.csv").open() as file:
        first = list(csv.DictReader(file))[:50]
    assert sum(int(Path(line["file"]).stem) % 10 == 0 for line in first) > 25  # 7 by chance
    assert len(list(run.glob("generated/*/*.png"))) == 2 * 4
    assert len((tmp_path / "drawn.csv").read_text().splitlines()) == 1 + 4
    assert from_wheel.runs(load, tmp_path).strip() == "torch.Size([2, 1, 14, 14])"


def test_the_own_method_example(from_wheel, tmp_path):
    code, described, commands = blocks("extending.md", "Your own method")
    (tmp_path / "lab/method").mkdir(parents=True)
    (tmp_path / "lab/method/smooth.py").write_text(code)
    (tmp_path / "lab/method/smooth.yaml").write_text(described)
    assert "All passed." in from_wheel.types(commands, tmp_path)
    assert "Naive | Sym-40% Smooth |" in (tmp_path / "reports/table1.md").read_text()
    results = map(read_json, tmp_path.glob("results/*/result.json"))
    assert len({result["weights_sha256"] for result in results}) == 2
