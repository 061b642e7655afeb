import json
import signal
from pathlib import Path

import cluster as clusters
import pytest
from helpers import CONFIGS, LIGHT_EVALUATION, read_json, run, start

# The quick profile's own data, network and trainer, with a short budget.
SHORT = [*CONFIGS, "steps=120", "evaluation.samples_per_class=130", *LIGHT_EVALUATION]
SHORT += ["evaluation.accuracy_images=100", "checkpoint_seconds=999"]
SHORT += ["deterministic=true"]  # on a machine that has a real GPU


class Desk:
    """A user's folder on the login node."""

    def __init__(self, folder, settings):
        self.folder, self.settings = folder, settings

    def run(self, command, *argv, expect=0, **options):
        ended = run(command, *self.settings, *argv, cwd=self.folder, timeout=600, **options)
        assert ended.returncode == expect, ended.stdout + ended.stderr
        return ended

    def start(self, command, *argv, **options):
        return start(command, *self.settings, *argv, cwd=self.folder, **options)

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


@pytest.fixture(scope="module")
def _started(request):
    accounting = getattr(request.module, "ACCOUNTING", False)
    if missing := clusters.lacking(clusters.PROGRAMS):
        packages = "slurmctld slurmd slurm-client munge"
        pytest.exit(f"{', '.join(missing)} not found. On Debian: apt-get install {packages}", 1)
    if accounting and clusters.lacking(clusters.ACCOUNTING_PROGRAMS):
        pytest.skip("needs slurmdbd, mariadb-server-core and mariadb-client-core")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill stops the daemons
    with clusters.running(accounting) as started:
        yield started


@pytest.fixture
def slurm(_started, monkeypatch):
    for name in ("SLURM_CONF", "PATH"):
        monkeypatch.setenv(name, _started.env[name])
    yield _started
    _started.clear()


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
