"""The commands in their own processes, from an empty folder."""

import json
import resource
import shutil
import subprocess
import sys
import time

import helpers
import pytest
from forked import run, start
from helpers import LIGHT_EVALUATION, NARROW, TINY, hashes, read_json
from PIL import Image

from benchmark import sweep
from benchmark.support.files import is_held

STEPS = 12
SMALL = [*TINY, NARROW, f"steps={STEPS}", "evaluation.samples_per_class=4", "review_images=8"]
# toys.Paced dawdles while the file `slow` exists, so that a test can step in.
PAIR = ["+grid=pair", "methods=[paced,vanilla]", *SMALL]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def states(*argv, cwd):
    cells = json.loads(run("status", *argv, "format=json", cwd=cwd).stdout)
    return {cell["method"]: cell["state"] for cell in cells}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("undisturbed")
    done = run("sweep", *PAIR, cache, cwd=folder)
    assert done.returncode == 0, done.stderr
    return hashes(folder / "results")


@pytest.mark.usefixtures("no_pdf")
def test_the_demo_grid_gives_a_table_and_a_picture_and_then_retrains_nothing(tmp_path, cache):
    argv = ["+grid=demo", "steps=5", "resolution=7", "split=val", NARROW, *LIGHT_EVALUATION, cache]
    argv += ["evaluation.samples_per_class=8", "evaluation.accuracy_images=20"]
    argv.append("results_dir=Fotos (1)/données")
    first = run("sweep", *argv, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    results = list(tmp_path.glob("Fotos (1)/données/*/result.json"))
    assert len(results) == len(helpers.grid_plan("+grid=demo").cells) > 1
    for path in results:
        assert f"{read_json(path)['metrics']['cw_fid']:.2f}" in first.stdout
    assert len({read_json(path)["labels_sha256"] for path in results}) == 1
    with Image.open(tmp_path / first.stdout.splitlines()[-1].removeprefix("Picture: ")) as picture:
        assert min(picture.size) > 500
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Fotos (1)", "reports"]

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("Fotos (1)/*/*/*")}

    before, second = files(), run("sweep", *argv, cwd=tmp_path)
    assert (second.stdout, files()) == (first.stdout, before)
    assert run("report", argv[-1], cwd=tmp_path).returncode == 0
    demo, table1 = (
        {tuple(line.split(",")[:14]) for line in (tmp_path / name).read_text().splitlines()}
        for name in ("reports/demo.csv", "reports/table1.csv")
    )
    shown = ("metric", "cw_fid", "consistency", "accuracy")
    assert demo == {line for line in table1 if line[6] != "0" and line[3] in shown}
    assert max(map(len, first.stdout.splitlines()[2:])) <= 80  # below the title


def test_after_kill_9_the_same_sweep_ends_with_the_same_weights(tmp_path, cache, undisturbed):
    """Its first worker starts as a user's does, and must find a module beside the method's file."""
    methods = shutil.copytree(helpers.TESTS / "configs", tmp_path / "lab") / "method"
    (methods / "beside.py").write_text("from toys import Paced\n")
    paced = methods / "paced.yaml"
    paced.write_text(paced.read_text().replace("toys.Paced", "beside.Paced"))
    pair = [*PAIR, "--config-dir", "lab"]
    (slow := tmp_path / "slow").touch()
    alone = [*pair, "methods=[paced]", cache, "checkpoint_seconds=0"]
    with start("sweep", *alone, cwd=tmp_path, spawns=True) as sweep:
        wait_until(lambda: any(tmp_path.glob("results/*/checkpoint-*")))
        sweep.kill()
        wait_until(lambda: not any(map(is_held, tmp_path.glob("results/*/.lock"))))
    slow.unlink()
    assert states(*pair, cwd=tmp_path) == {"paced": "interrupted", "vanilla": "missing"}
    again = run("sweep", *pair, cache, cwd=tmp_path)
    assert again.returncode == 0, again.stderr
    assert "Resuming" in again.stderr
    assert not list(tmp_path.glob("results/.queues/*"))
    assert hashes(tmp_path / "results") == undisturbed


def test_two_sweeps_at_once_train_a_cell_once(tmp_path, cache, undisturbed):
    argv = [*PAIR, "methods=[paced]", "log_every_steps=1", cache]
    (slow := tmp_path / "slow").touch()
    with start("sweep", *argv, cwd=tmp_path) as one, start("sweep", *argv, cwd=tmp_path) as other:
        # Each sweep has then found the cell undone.
        wait_until(lambda: len(list(tmp_path.glob("results/.queues/*.json"))) == 2)
        slow.unlink()
        errors = [sweep.communicate(timeout=240)[1] for sweep in (one, other)]
    assert [one.returncode, other.returncode] == [0, 0], errors
    (log,) = tmp_path.glob("results/*/log.jsonl")
    assert len(log.read_text().splitlines()) == STEPS
    assert hashes(tmp_path / "results") == {"paced": undisturbed["paced"]}


@pytest.mark.usefixtures("no_pdf", "no_label_review")
def test_failed_cells_are_all_listed_and_stop_no_other(tmp_path, cache):
    argv = ["+grid=pair", *TINY, "methods=[broken,killed,naive]", cache]
    failed = run("sweep", *argv, cwd=tmp_path)
    assert failed.returncode == 1
    assert "broken seed=0: RuntimeError: this method is broken" in failed.stderr
    assert "killed seed=0: the worker was killed by signal 9" in failed.stderr
    assert states(*argv, cwd=tmp_path) == {"broken": "failed", "killed": "failed", "naive": "done"}
    assert "toys.py" in next(tmp_path.glob("results/*broken*/error.txt")).read_text()
    assert "0 (1 failed)" in failed.stdout


def test_a_disk_that_takes_no_checkpoint_gets_a_clear_error(tmp_path, cache, undisturbed):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    argv = [*SMALL, "dataset=bars", "annotation=random", "method=paced", cache]
    full = run("train", *argv, cwd=tmp_path, preexec_fn=limit_file_size)
    assert full.returncode == 2
    assert full.stderr.lstrip().startswith("error: no disk space for results/")
    assert len(full.stderr.splitlines()) == 2
    assert "Result: results/" in run("train", *argv, cwd=tmp_path).stdout
    assert hashes(tmp_path / "results") == {"paced": undisturbed["paced"]}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("sweep +grid=nope", "unknown grid"),
        ("train annotation=real method=delta", "needs a dataset with people's labels"),
        ("sweep +grid=demo method.kappa=-1", "kappa must be positive"),
        ("train annotation=random method=edm", "takes clean labels only"),
        ("report", "no results"),
    ],
)
def test_a_mistake_exits_with_a_message_and_no_traceback(tmp_path, cache, argv, message):
    refused = run(*argv.split(), cache, cwd=tmp_path)
    assert refused.returncode == 2
    assert message in refused.stderr
    assert len(refused.stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_a_new_process_exits_as_a_forked_one_does(tmp_path):
    new, forked = (how("sweep", "+grid=nope", cwd=tmp_path) for how in (helpers.run, run))
    assert (new.returncode, new.stdout, new.stderr) == (2, forked.stdout, forked.stderr)


def test_a_mistyped_metric_is_found_before_training(tmp_path):
    (tmp_path / "grid").mkdir()
    (tmp_path / "grid/mine.yaml").write_text("include: [demo]\nmetrics: [acuracy]\n")
    refused = run("sweep", "--config-dir", ".", "+grid=mine", "steps=1", cwd=tmp_path)
    assert (refused.returncode, "Did you mean accuracy" in refused.stderr) == (2, True)
    assert not (tmp_path / "results").exists()


def test_a_dry_run_prints_only_json_writes_nothing_and_imports_no_torch(tmp_path, cache):
    sweep.main(["+grid=ambiguous", "dry_run=true", cache])  # It counts the networks, once.
    script = (
        "import sys; from benchmark.sweep import main;"
        f"main(['+grid=ambiguous', 'seeds=[0,1]', 'dry_run=true', 'format=json', {cache!r}]);"
        "sys.exit('torch' in sys.modules)"
    )
    cells = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert len(cells) == 2 * len(helpers.grid_plan("+grid=ambiguous").cells)
    assert {(cell["dataset"], cell["state"]) for cell in cells} == {("fashion_mini", "missing")}
    assert not list(tmp_path.iterdir())
