"""Each xdist worker has its own cluster, so that one test waits while another works."""

import importlib
import json
import os
import signal
from contextlib import ExitStack
from functools import cache as once
from pathlib import Path

import cluster as clusters
import forked
import pytest
from helpers import NARROW, TINY, read_json

# The real trainer on a toy, with enough steps for toys.Paced to dawdle for two minutes.
SHORT = [*TINY, NARROW, "dataset=bars", "steps=120", "checkpoint_seconds=999"]
SHORT += ["extractor=pixels", "evaluation.judge=linear", "evaluation.samples_per_class=10"]
SHORT += ["deterministic=true"]  # on a machine that has a real GPU


class Desk:
    """A user's folder on the login node."""

    def __init__(self, folder, settings):
        self.folder, self.settings = folder, settings

    def run(self, command, *argv, expect=0, runner=forked.run):
        """The command is forked, to spare its imports. Its jobs are always new processes."""
        ended = runner(command, *self.settings, *argv, cwd=self.folder, timeout=900)
        assert ended.returncode == expect, ended.stdout + ended.stderr
        return ended

    def start(self, command, *argv, starter=forked.start, **options):
        return starter(command, *self.settings, *argv, cwd=self.folder, **options)

    def cells(self, *argv):
        return json.loads(self.run("status", *argv, "format=json").stdout)

    def hashes(self):
        results = map(read_json, self.folder.glob("results/*/result.json"))
        return {(one["method"], one["seed"]): one["weights_sha256"] for one in results}

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("results/*/slurm/*log.out"))

    def wait_for(self, stage, beyond=0):
        def reached():
            seen = map(read_json, self.folder.glob("results/*/.progress.*.json"))
            return any(one["stage"] == stage and one["done"] > beyond for one in seen)

        clusters.wait_until(reached)

    def dawdle(self, name="slow") -> Path:
        """See toys.Paced."""
        (flag := self.folder / name).touch()
        return flag


@pytest.fixture(scope="session", autouse=True)
def _imported():
    """Once here, and not in every forked command."""
    for name in ("toys", "benchmark.launch.dispatch", "benchmark.launch.preflight"):
        importlib.import_module(name)


@pytest.fixture(scope="session")
def _cluster():
    """Gives the cluster with accounting or the one without, which starts when first wanted."""
    if missing := clusters.lacking(clusters.PROGRAMS):
        packages = "slurmctld slurmd slurm-client munge"
        pytest.exit(f"{', '.join(missing)} not found. On Debian: apt-get install {packages}", 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill stops the daemons
    with ExitStack() as stack:
        yield once(lambda accounting: stack.enter_context(clusters.running(accounting)))


@pytest.fixture
def slurm(_cluster, request, monkeypatch):
    accounting = getattr(request.module, "ACCOUNTING", False)
    if accounting and clusters.lacking(clusters.ACCOUNTING_PROGRAMS):
        pytest.skip("needs slurmdbd, mariadb-server-core and mariadb-client-core")
    started = _cluster(accounting)
    for name in ("SLURM_CONF", "PATH"):
        monkeypatch.setenv(name, started.env[name])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)
    yield started
    started.clear()


@pytest.fixture
def desk(tmp_path, slurm, cache):
    (folder := tmp_path / "l'été (1) $HOME").mkdir()
    return Desk(folder, [*SHORT, cache])


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, cache):
    """The demo's weights, from a run on this machine with no SLURM and no signal."""
    local = Desk(tmp_path_factory.mktemp("undisturbed"), [*SHORT, cache])
    local.run("sweep", "+grid=demo", "site=local", "methods=[vanilla,delta]")
    return local.hashes()
