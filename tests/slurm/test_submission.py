"""From the command to the table."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys

import forked
import pytest
import torch
from cluster import wait_until
from helpers import CONFIGS, SUPPORT, TESTS, read_json, run, start
from photos import make
from PIL import Image
from tiny_models import save_encoder
from toys import bars

DEMO = ["+grid=demo", "site=slurm", "methods=[vanilla,delta]"]
HELD = "hydra.launcher.additional_parameters.hold=true"


def release(slurm):
    slurm("scontrol", "release", ",".join(slurm.jobs()))


def with_a_lab(desk):
    """Its configs start as a copy of the tests' own, since a command reads only one such folder."""
    return shutil.copytree(TESTS / "configs", desk.folder / "lab")


def test_a_grid_from_submission_to_table(desk, slurm, undisturbed):
    first = desk.run("sweep", *DEMO, HELD)
    ids = slurm.jobs()
    assert [line.split()[2] for line in first.stdout.splitlines()] == [f"{one}:" for one in ids]
    jobs = [line.split() for line in slurm.jobs("%j %b")]
    assert [name.split("-")[0] for name, _ in jobs] == ["vanilla", "delta", "report"]
    assert ["gpu:a100:1" in gres for _, gres in jobs] == [True, True, False]
    waiting = [(c["state"], c["job_id"], c["waiting_for"]) for c in desk.cells(*DEMO)]
    assert waiting == [("queued", one, "JobHeldUser") for one in ids[:2]]

    # Neither a second submission nor a local sweep takes them, whatever squeue's defaults hide.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SQUEUE_PARTITION", "urgent")
        assert "Nothing to submit" in desk.run("sweep", *DEMO).stdout
    assert "Left to SLURM" in desk.run("sweep", *DEMO, "site=local").stderr
    assert (slurm.jobs(), desk.hashes()) == (ids, {})

    release(slurm)
    slurm.drain()
    assert [slurm.field(one, "JobState") for one in ids] == ["COMPLETED"] * 3
    assert desk.hashes() == undisturbed
    table = (desk.folder / "reports/demo.md").read_text()
    again = desk.run("sweep", *DEMO)
    assert not slurm.jobs()
    for path in desk.folder.glob("results/*/result.json"):
        number = f"{read_json(path)['metrics']['cw_fid']:.2f}"
        assert number in table
        assert number in again.stdout
        assert len(list(path.parent.glob("checkpoint-*"))) == 1
    later = desk.cells(*DEMO, "seeds=[1]")
    assert [cell["estimated_from"] for cell in later] == ["measured"] * 2


def test_one_failing_cell_hides_nothing(desk, slurm, undisturbed):
    argv = [*DEMO, "methods=[broken,killed,delta]"]
    ended = desk.run("sweep", *argv, "wait=true", expect=1)
    assert "broken seed=0: RuntimeError: this method is broken" in ended.stderr
    assert "task 0: Killed" in ended.stderr
    assert "0 (1 failed)" in ended.stdout
    assert desk.hashes() == {("delta", 0): undisturbed["delta", 0]}
    cells = {cell["method"]: cell for cell in desk.cells(*argv)}
    for name in ("broken", "killed"):
        assert cells[name]["state"] == "failed"
        assert slurm.field(cells[name]["job_id"], "JobState") == "FAILED"
    assert "toys.py" in (desk.folder / cells["broken"]["folder"] / "error.txt").read_text()

    retry = desk.run("sweep", *argv, HELD)
    assert "this method is broken" in retry.stderr
    assert [name.split("-")[0] for name in slurm.jobs("%j")] == ["broken", "killed", "report"]
    cells = {cell["method"]: cell for cell in desk.cells(*argv, "cancel=true")}
    assert (cells["broken"]["state"], "cancelled" in cells["broken"]["reason"]) == (
        "interrupted",
        True,
    )


def test_settings_and_code_are_frozen(desk, slurm, undisturbed):
    checkout = desk.folder
    for package in ("benchmark", "baselines", "delta_core", "sweeps"):
        shutil.copytree(TESTS.parent / package, checkout / package)
    with_a_lab(desk)
    (checkout / "lab/method/mine.yaml").write_text("defaults: [delta, _self_]\n_target_: own.Own\n")
    (checkout / "own.py").write_text("from delta_core import Delta\nclass Own(Delta): pass\n")
    desk.run("sweep", *DEMO, "--config-dir", "lab", "methods=[mine]", HELD, runner=run)

    for name in ("own.py", "delta_core/losses.py", "benchmark/launch/slurm/job.py"):
        assert (checkout / name).exists()
        (checkout / name).write_text("raise RuntimeError('edited')\n")
    for name in ("lab/method/mine.yaml", "sweeps/profile/quick.yaml", "sweeps/grid/demo.yaml"):
        (checkout / name).write_text("edited: true\n")
    release(slurm)
    slurm.drain()
    assert desk.hashes() == {("mine", 0): undisturbed["delta", 0]}, desk.logs()
    assert (checkout / "reports/demo.tex").is_file()


def test_own_images_and_an_own_method_in_a_job(desk, slurm):
    lab = with_a_lab(desk) / "method"
    (lab / "mine.py").write_text("from delta_core import Naive\n\nclass Mine(Naive): ...\n")
    described = "{takes: [noisy], family: diffusion, _target_: mine.Mine, version: 1}"
    (lab / "mine.yaml").write_text(described)
    for number, image in enumerate(bars(per_class=5).train.images):
        (folder := desk.folder / f"Fotos $(1)/class {number % 4}").mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image[0]).save(folder / f"{number}.png")
    own = ["--config-dir", "lab", "+grid=own", "methods=mine"]
    own += ["dataset=folder", "dataset.images=Fotos $(1)", "extractor=judge"]
    desk.run("sweep", *own, "profile=quick", "site=slurm", "wait=true")
    (result,) = desk.folder.glob("results/*/result.json")
    assert read_json(result)["slurm_job"]
    assert len(result.with_name("labels.csv").read_text().splitlines()) == 1 + 20
    assert "mine" in (desk.folder / "reports/own.md").read_text()


def test_a_searchs_trials_are_jobs(desk, slurm):
    search = ["method=delta", "annotation=random", "trials=2", "trials_at_once=1", "steps=8"]
    lab = with_a_lab(desk)  # The best trial becomes a file in the --config-dir.
    assert (
        "of 2 is the best" in desk.run("tune", *search, "site=slurm", "--config-dir", "lab").stdout
    )
    assert (lab / "method/delta_best.yaml").exists()
    results = [read_json(path) for path in desk.folder.glob("results/*/result.json")]
    assert len({result["slurm_job"] for result in results} - {None}) == 2
    assert slurm.jobs() == []


def test_two_sweeps_at_once_submit_a_cell_once(desk, slurm):
    argv = [*DEMO, "seeds=[0,1,2]", HELD]
    with desk.start("sweep", *argv) as one, desk.start("sweep", *argv) as other:
        errors = [sweep.communicate(timeout=600)[1] for sweep in (one, other)]
    assert [one.returncode, other.returncode] == [0, 0], errors
    assert len(slurm.jobs()) == len(set(slurm.jobs("%j"))) == 7
    desk.run("sweep", *DEMO, HELD, "results_dir=other", "reports_dir=other_reports")
    assert len(slurm.jobs()) == 10

    # A filter cancels its part, and leaves the report to the rest.
    desk.run("status", *DEMO, "seeds=[0,1,2]", "methods=[vanilla]", "cancel=true")
    assert len(slurm.jobs()) == 7
    cells = desk.cells(*DEMO, "seeds=[0,1,2]", "cancel=true")
    assert len(slurm.jobs()) == 3
    assert all(cell["state"] == "interrupted" and "cancelled" in cell["reason"] for cell in cells)


def test_a_cell_that_runs_here_is_not_submitted(desk, slurm):
    slow = desk.dawdle()
    with desk.start("sweep", "+grid=demo", "site=local", "methods=[paced]") as local:
        try:
            desk.wait_for("training")
            assert "Nothing to submit" in desk.run("sweep", *DEMO, "methods=[paced]").stdout
            assert not slurm.jobs()
        finally:
            slow.unlink()
        local.communicate(timeout=600)
    assert local.returncode == 0


def test_another_evaluation_waits_for_the_weights(desk, slurm):
    desk.run("sweep", *DEMO, "methods=[delta]", HELD)
    desk.run("sweep", *DEMO, "methods=[delta]", HELD, "evaluation.k=5")
    first, _, second, _ = slurm.jobs()
    assert slurm.field(second, "Dependency").startswith(f"afterany:{first}")


def test_retrying_a_part_leaves_the_whole_grids_report(desk, slurm):
    desk.run("sweep", *DEMO, HELD)
    slurm("scancel", slurm.jobs()[1])
    desk.run("sweep", *DEMO, HELD, "methods=[delta]")
    assert len(slurm.jobs()) == 4
    vanilla, *others = slurm.jobs()
    slurm("scontrol", "release", ",".join([vanilla, others[0], others[2]]))
    wait_until(desk.hashes)
    slurm("scontrol", "release", others[1])
    slurm.drain()
    rows = (desk.folder / "reports/demo.csv").read_text()
    assert "vanilla" in rows
    assert "delta" in rows
    assert "queued" not in (desk.folder / "reports/demo.md").read_text()


def test_max_jobs_holds_over_two_commands_and_a_cancelled_job(desk, slurm):
    at_once = []

    def all_have_ended():
        jobs = slurm.jobs("%T %j")
        at_once.append(sum(job.startswith("RUNNING") and "report" not in job for job in jobs))
        return not jobs

    argv = [*DEMO, "methods=[naive]", "max_jobs=2", HELD]
    desk.run("sweep", *argv, "seeds=[0,1,2]")
    desk.run("sweep", *argv, "seeds=[0,1,2,3,4]")
    assert len(slurm.jobs()) == 6
    slurm("scancel", slurm.jobs()[2])
    release(slurm)
    wait_until(all_have_ended)
    assert max(at_once) == 2
    assert sorted(seed for _, seed in desk.hashes()) == [0, 1, 3, 4]
    assert "4 (1 interrupted)" in (desk.folder / "reports/demo.md").read_text()


@pytest.mark.parametrize("outer", ["srun", "sbatch"])
def test_submitting_from_inside_an_allocation(desk, slurm, undisturbed, outer, monkeypatch):
    """Its memory and the shell's time limit would kill or hold the job; elsewhere, its binding."""
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    sweep = [sys.executable, "-m", "benchmark.sweep", *desk.settings, *DEMO, "methods=[delta]"]
    sweep.append("hydra.launcher.setup=['echo binding: $SLURM_CPU_BIND.']")
    script = desk.folder / "outer.sh"
    script.write_text('#!/bin/sh\nSBATCH_TIMELIMIT=9-0 SLURM_CPU_BIND=mask_cpu:0xF0000 exec "$@"\n')
    script.chmod(0o700)
    options = ["--mem-per-cpu=2G", "-c3", *(["--wait"] if outer == "sbatch" else [])]
    subprocess.run([outer, *options, script, *sweep], cwd=desk.folder, check=True, timeout=600)
    slurm.drain()
    assert desk.hashes() == {("delta", 0): undisturbed["delta", 0]}, desk.logs()
    assert "binding: ." in desk.logs()
    assert (desk.folder / "reports/demo.tex").is_file()


def test_the_hydra_habit(desk, slurm, undisturbed):
    argv = ["-m", "seed=0,1", "hydra/launcher=submitit_slurm", "hydra.launcher.partition=graced"]
    ended = desk.run("train", *argv)
    results = sorted(desk.folder.glob("results/*/result.json"))
    assert ended.stdout.count("Result: ") == len(results) == 2
    assert desk.hashes()["delta", 0] == undisturbed["delta", 0] != desk.hashes()["delta", 1]
    assert {slurm.field(read_json(path)["slurm_job"], "Partition") for path in results} == {
        "graced"
    }


def test_a_run_is_resumed_from_its_folder_in_a_job(desk, slurm, undisturbed, cache):
    (desk.folder / "break-0").touch()  # See toys.Mortal.
    desk.run("train", "annotation=random", "method=mortal", "checkpoint_seconds=0", expect=1)
    (folder,) = desk.folder.glob("results/[!.]*")
    argv = [f"run={folder}", "site=slurm", "hydra.launcher.partition=graced", *CONFIGS, cache]
    ended = forked.run("train", *argv, cwd=desk.folder, timeout=900)
    assert (ended.returncode, "Result: " in ended.stdout) == (0, True), ended.stderr
    assert slurm.field(read_json(folder / "result.json")["slurm_job"], "Partition") == "graced"
    assert "Resuming" in desk.logs()
    assert desk.hashes() == {("mortal", 0): undisturbed["delta", 0]}


def test_a_labs_site_file(desk, slurm):
    (with_a_lab(desk) / "site/lab.yaml").write_text(
        "defaults: [slurm, _self_]\n"
        "hydra:\n  launcher:\n    partition: urgent\n    name: ours\n    mem_per_cpu: 3G\n"
        "    gpus_per_node: 1\n    constraint: a100\n    setup: [echo from the lab]\n"
        "    additional_parameters: {export: NONE}\n"
        "    submitit_folder: ${hydra.sweep.dir}/.submitit/%j\n"
    )
    argv = ["+grid=demo", "--config-dir", "lab", "site=lab", "methods=[naive]", "wait=true"]
    argv.append("device=cpu")  # with export=NONE, startup/ cannot hide the pretend GPU
    desk.run("sweep", *argv, "dataset=fashion_mini", "resolution=7")  # a file in the frozen code
    job = read_json(next(desk.folder.glob("results/*/result.json")))["slurm_job"]
    asked = [
        slurm.field(job, key) for key in ("Partition", "TimeLimit", "MinMemoryCPU", "Features")
    ]
    assert asked == ["urgent", "00:10:00", "3G", "a100"]
    assert slurm.field(job, "JobName").startswith("ours-naive-")
    assert "from the lab" in desk.logs()
    assert not slurm.jobs()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra.launcher.timeout_min=1441", "above the 1440 minutes that partition gpu allows"),
        ("hydra.launcher.partition=gpus", "Did you mean gpu?"),
        ("hydra.launcher.gres=gpu:h100:1", "node configuration is not available"),
        ("device=cuda:1", "one GPU is cuda:0"),
        ("report_partition=cpu", "unknown report_partition"),
        ("method.kappa=-1", "kappa must be positive"),
        ("extractor=inception", "download=false"),
        ("results_dir=100%j", "cannot use"),
    ],
)
def test_a_mistake_submits_nothing(desk, slurm, setting, message):
    refused = desk.run("sweep", *DEMO, "download=false", setting, expect=2)
    assert message in refused.stderr
    assert "Traceback" not in refused.stderr
    assert not slurm.jobs()
    assert not list(desk.folder.glob("results/[!.]*"))


def test_a_failing_squeue_stops_the_command(desk, slurm, monkeypatch):
    desk.run("sweep", *DEMO, HELD)
    before = slurm.jobs()
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    for command, site in [("sweep", "slurm"), ("sweep", "local"), ("status", "slurm")]:
        assert "squeue failed" in desk.run(command, "+grid=demo", f"site={site}", expect=2).stderr
    assert "no controller answers now" in desk.run("sweep", "+grid=table1", expect=2).stderr
    assert (slurm.jobs(), desk.hashes()) == (before, {})


def test_a_job_is_found_when_its_results_folder_has_another_path(desk, slurm):
    desk.run("sweep", *DEMO, HELD)
    (desk.folder / "results").rename(desk.folder / "mounted")
    assert "Nothing to submit" in desk.run("sweep", *DEMO, "results_dir=mounted").stdout


def test_a_job_whose_acknowledgement_is_lost_is_withdrawn(desk, slurm, monkeypatch):
    """The real sbatch submits it; only its answer is replaced, by a busy site's."""
    (wrapper := desk.folder / "sbatch").write_text(
        f'#!/bin/sh\n{shutil.which("sbatch")} "$@" >id\necho Socket timed out >&2\nexit 1\n'
    )
    wrapper.chmod(0o700)
    monkeypatch.setenv("PATH", str(desk.folder), prepend=os.pathsep)
    assert "Run the same command again" in desk.run("sweep", *DEMO, HELD, expect=2).stderr
    assert slurm.field((desk.folder / "id").read_text().split()[-1], "JobState") == "CANCELLED"


def test_a_job_that_dies_before_python_is_explained(desk, slurm):
    setup = "hydra.launcher.setup=['modul load cuda || exit 1']"
    ended = desk.run("sweep", *DEMO, "methods=[naive]", setup, "wait=true", expect=1)
    assert "modul: command not found" in ended.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="the pretend GPU would be a real one")
def test_a_job_does_not_train_on_the_cpu_beside_its_gpu(desk, slurm, monkeypatch):
    monkeypatch.setenv("SHOW_PRETEND_GPUS", "1")
    said = desk.run("doctor", *DEMO, "trial=true", expect=1).stdout
    assert re.search(r"FAILED  trial: .* the job has a GPU, but torch", said)
    assert not desk.hashes()


def test_a_dry_run_shows_the_options_that_sbatch_then_gets(desk, slurm):
    argv = [*DEMO, "methods=[delta]", HELD, "hydra.launcher.comment=two words"]
    (line,) = re.findall(r"  sbatch (.*)", desk.run("sweep", *argv, "dry_run=true").stdout)
    assert not slurm.jobs()
    desk.run("sweep", *argv)
    script = slurm("scontrol", "write", "batch_script", slurm.jobs()[0], "-")
    given = shlex.split(" ".join(re.findall(r"^#SBATCH (.*)", script, re.MULTILINE)))
    assert shlex.split(line) == [x for x in given if not x.startswith(("--job-name", "--output"))]
    assert {"--gres=gpu:a100:1", "--comment=two words"} <= set(given)


def test_on_a_login_node_the_default_is_paper_with_its_cost_and_a_question(slurm, tmp_path, cache):
    def answering(text, *argv):
        ours, theirs = pty.openpty()
        os.write(ours, text)

        def at_the_terminal():
            os.dup2(theirs, 0)
            sys.stdin = os.fdopen(0)

        try:
            argv = [*argv, cache, "download=false"]
            return forked.run("sweep", *argv, cwd=tmp_path, preexec_fn=at_the_terminal)
        finally:
            os.close(ours)
            os.close(theirs)

    declined = answering(b"\n", "+grid=table1")
    for text in ("Profile paper on SLURM", "38 cells to run", "GPU-hours", "Submit 38 jobs?"):
        assert text in declined.stderr
    assert (declined.returncode, slurm.jobs(), list(tmp_path.iterdir())) == (1, [], [])
    for ended in (
        answering(b"y\n", "+grid=table1"),
        answering(b"", "+grid=table1", "confirm=false"),
    ):
        assert "cifar-10-python.tar.gz is not here" in ended.stderr
        assert not slurm.jobs()
    assert "Profile quick." in answering(b"", "+grid=demo", "dry_run=true").stderr


def test_ctrl_c_ends_only_the_waiting(desk, slurm):
    def as_in_a_terminal():  # a shell's background commands ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    argv = [*DEMO, HELD, "wait=true"]
    with desk.start("sweep", *argv, starter=start, preexec_fn=as_in_a_terminal) as sweep:
        wait_until(lambda: len(slurm.jobs()) == 3)
        while "Waiting." not in sweep.stderr.readline():
            assert sweep.poll() is None
        sweep.send_signal(signal.SIGINT)
        assert "jobs go on" in sweep.stderr.read()
    assert (sweep.returncode, len(slurm.jobs())) == (130, 3)


def test_relabel_submits_the_probe_and_shows_what_it_found(slurm, tmp_path, cache):
    make(tmp_path, per_class=20, sub_folders=True)
    wrong = min(tmp_path.glob("photos/train/*/*.png"))
    wrong.rename(max(tmp_path.glob("photos/train/*")) / wrong.name)
    encoder = [f"method.encoder={save_encoder(tmp_path / 'encoder')}", "method.side=8"]
    argv = ["dataset.images=photos", *encoder, "site=slurm", cache]
    assert "1 of 88 labels" in forked.run("relabel", *argv, cwd=tmp_path, timeout=900).stdout
    (result,) = tmp_path.glob("results/*/result.json")
    assert read_json(result)["slurm_job"]
    assert wrong.name in (result.parent / "labels.csv").read_text().splitlines()[1]
