"""From settings to what a job asks for. tests/slurm/ has all that needs a scheduler."""

import math
from pathlib import Path

import pytest
from helpers import CONFIGS, grid_plan

from benchmark.config.arguments import parse_arguments
from benchmark.config.placement import Host
from benchmark.config.plan import plan_grid, plan_runs
from benchmark.errors import UserError
from benchmark.launch.slurm.resources import Partitions, cell_resources, report_resources
from benchmark.launch.slurm.sbatch import sbatch_parameters
from benchmark.runs.estimates import Estimator

PARTITIONS = Partitions({"gpu": math.inf, "short": 240}, default="gpu")
PAPER = ["+grid=table1", "profile=paper", "site=slurm", "datasets=[cifar10]", "results_dir=none"]


def asked(*argv, method="delta"):
    plan = grid_plan(*PAPER, f"methods=[{method}]", *argv)
    cell = plan.cells[0]
    return cell_resources(cell, plan.site, Estimator(plan.site)(cell), PARTITIONS)


def lab(tmp_path, **files):
    for name, text in files.items():
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "lab.yaml").write_text(text)
    return ["--config-dir", str(tmp_path)]


@pytest.mark.parametrize(
    ("argv", "answers", "in_allocation", "wanted"),
    [
        ("", True, False, "paper slurm"),
        ("", True, True, "quick local"),
        ("site=slurm", True, True, "paper slurm"),
        ("", False, False, "quick local"),
        ("site=slurm", True, False, "paper slurm"),
        ("site=slurm", False, False, "quick slurm"),
        ("site=local", True, False, "quick local"),
        ("site=lab", True, False, "quick local"),
        ("site=lab scheduler=slurm", True, False, "paper slurm"),
        ("profile=quick", True, False, "quick local"),
        ("profile=quick hydra.launcher.partition=a", True, False, "quick slurm"),
        ("profile=paper", True, False, "paper slurm"),
        ("profile=paper", True, True, "paper local"),
        ("profile=paper", False, False, "paper local"),
        ("+grid=demo", True, False, "quick local"),
    ],
)
def test_the_default_profile_and_place(argv, answers, in_allocation, wanted):
    argv = [*CONFIGS, "+grid=table2", "methods=delta", *argv.split()]
    arguments = parse_arguments(argv, "sweep", None)
    plan = plan_grid(arguments, host=Host(lambda: answers, in_allocation))
    assert f"{plan.cells[0].profile} {plan.site.scheduler}" == wanted
    assert plan.notes[0].startswith(f"Profile {wanted.split()[0]}")


def test_one_a100_and_time_and_memory_to_suit_the_method():
    delta, edm, quick = (
        asked(),
        asked(method="edm"),
        asked("profile=quick", "datasets=fashion_mini"),
    )
    assert {one["gres"] for one in (delta, edm, quick)} == {"gpu:a100:1"}
    assert quick["timeout_min"] < 30 < 7 * 60 < edm["timeout_min"] < 16 * 60
    assert delta["timeout_min"] == 48 * 60
    assert quick["mem_gb"] < delta["mem_gb"]
    assert asked("device=cpu")["gres"] is None


def test_a_short_partition_gets_enough_requeues():
    short = asked("hydra.launcher.partition=short")
    assert short["timeout_min"] == 240
    assert short["max_num_timeout"] * 4 > 2 * 63
    assert asked("hydra.launcher.timeout_min=2")["signal_delay_s"] == 30
    assert asked("hydra.launcher.partition=short,gpu", "hydra.launcher.timeout_min=999")
    with pytest.raises(UserError, match="above the 240 minutes that partition short"):
        asked("hydra.launcher.partition=short", "hydra.launcher.timeout_min=241")
    with pytest.raises(UserError, match="at its start"):
        asked("hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=120")


@pytest.mark.parametrize(
    ("setting", "gone"),
    [
        ("gpus_per_node=1", "gres"),
        ("gres=null", "gres"),
        ("additional_parameters.gpus=a100:1", "gres"),
        ("mem_per_cpu=4G", "mem"),
        ("cpus_per_gpu=4", "cpus_per_task"),
    ],
)
def test_a_sites_way_of_asking_replaces_ours(setting, gone):
    assert gone in sbatch_parameters(asked(), "name", [])
    assert gone not in sbatch_parameters(asked(f"hydra.launcher.{setting}"), "name", [])


def test_the_shell_the_site_the_method_and_the_command_line_in_that_order(tmp_path, monkeypatch):
    for name in ("ACCOUNT", "QOS"):
        monkeypatch.setenv(f"SBATCH_{name}", "shell")
    site = "hydra:\n  launcher: {qos: site, comment: site, mem_gb: 1}\n"
    method = "defaults: [delta, _self_]\n_declares_:\n  launcher: {comment: method, mem_gb: 2}\n"
    own = [*lab(tmp_path, site=site, method=method), "site=lab", "hydra.launcher.mem_gb=3"]
    got = asked(*own, method="lab")
    assert [got[k] for k in ("account", "qos", "comment", "mem_gb")] == [
        "shell",
        "site",
        "method",
        3,
    ]


@pytest.mark.parametrize(
    "text",
    [
        "hydra:\n  launcher:\n    partition: a\n    array_parallelism: 3\n",
        "hydra.launcher.partition: a\nmax_jobs: 3\n",
        "defaults: [slurm, _self_]\nmax_jobs: 3\nhydra.launcher:\n  partition: ${oc.env:PART}\n",
    ],
)
def test_the_ways_to_write_a_site_file(tmp_path, text, monkeypatch):
    monkeypatch.setenv("PART", "a")
    site = grid_plan(*lab(tmp_path, site=text), "+grid=demo", "site=lab").site
    assert (site.scheduler, site.launcher["partition"], site.max_jobs) == ("slurm", "a", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# @package _global_\nthreads: 2\n", "remove the `# @package` line"),
        ("hydra.launcher.account: 012345\n", "put it in quotes"),
        ("partition: gpu\n", "belongs under `hydra: launcher:`"),
    ],
)
def test_a_site_file_that_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        grid_plan(*lab(tmp_path, site=text), "+grid=demo", "site=lab")


def test_slurms_own_syntax_needs_no_quotes():
    typed = {"exclude": "node[1-3,7]", "constraint": "a100|h100", "account": "012_345"}
    got = asked(*(f"hydra.launcher.{key}={value}" for key, value in typed.items()))
    assert {key: got[key] for key in typed} == typed


def test_the_report_needs_no_gpu_and_follows_the_users_own_dependency():
    launcher = ["gres=gpu:1", "account=ours", "additional_parameters={dependency:'afterok:1'}"]
    site = grid_plan(
        *PAPER, *(f"hydra.launcher.{x}" for x in launcher), "report_partition=short"
    ).site
    got = sbatch_parameters(report_resources(site, PARTITIONS), "name", ["7", "8"])
    assert (got.get("gres"), got["account"], got["partition"]) == (None, "ours", "short")
    assert got["dependency"] == "afterok:1,afterany:7:8"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra.launcher.partiton=a", "Did you mean hydra.launcher.partition"),
        ("partition=a", "Did you mean hydra.launcher.partition"),
        ("hydra.launcher.timeout_min=2:00:00", "whole number"),
        ("hydra.launcher.nodes=2", "must be 1"),
        ("hydra.launcher.stderr_to_stdout=perhaps", "bool"),
        ("hydra.launcher.comment='a\nb'", "one line"),
        ("+hydra.launcher.additional_parameters.time=5", "Use hydra.launcher.timeout_min"),
        ("hydra.launcher.additional_parameters.clusters=other", "cannot hold clusters"),
        ("hydra/launcher=joblib", "submitit_slurm"),
        ("max_jobs=0", "at least 1"),
        ("scheduler=pbs", "local, slurm"),
        ("wait=1", "true or false"),
    ],
)
def test_a_mistake_gets_a_short_message(setting, message):
    with pytest.raises(UserError, match=message) as caught:
        grid_plan("+grid=demo", setting)
    assert str(caught.value).count("\n") <= 1


def test_multirun_sweeps_commas_and_leaves_lists_alone():
    def runs(*argv):
        return plan_runs(parse_arguments(argv, "train", None))

    plan = runs(
        "-m", "seed=range(2)", "method=naive,delta", "dataset.flips=[[0,1]]", "results_dir=a,b"
    )
    assert [cell.title.split()[2:] for cell in plan.cells] == [
        [method, f"seed={seed}"] for seed in (0, 1) for method in ("naive", "delta")
    ]
    assert (plan.site.scheduler, plan.site.results_dir) == ("local", Path("a,b"))
    assert runs("--multirun", "hydra/launcher=submitit_slurm").site.scheduler == "slurm"
    with pytest.raises(UserError, match="not of the machine or the launcher"):
        runs("-m", "hydra.launcher.mem_gb=1,2")
    with pytest.raises(UserError, match="seed must be a whole number"):
        runs("seed=0,1", "annotation=random", "method=delta")


def test_a_site_files_paths_take_environment_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", "/big disk")
    monkeypatch.delenv("UNSET", raising=False)
    text = "results_dir: $SCRATCH/runs\ncache_dir: ${SCRATCH}x\ndata_dir: ${cache_dir}/data\n"
    site = grid_plan("+grid=demo", "site=lab", *lab(tmp_path, site=text)).site
    assert (site.results_dir, site.data_dir) == (Path("/big disk/runs"), Path("/big diskx/data"))
    with pytest.raises(UserError, match=r"`results_dir` in site lab uses \$UNSET"):
        grid_plan("+grid=demo", "site=lab", *lab(tmp_path, site="results_dir: $UNSET/runs"))


@pytest.mark.parametrize("written", ["12:00:00", "12:00", "1-00:00:00", "'12:00:00'"])
@pytest.mark.parametrize("inherited", [False, True])
def test_a_time_limit_in_hours_and_minutes_is_refused(tmp_path, written, inherited):
    text = f"hydra:\n  launcher:\n    timeout_min: {written}\n"
    folder = lab(tmp_path, site="defaults: [base, _self_]" if inherited else text)
    (tmp_path / "site/base.yaml").write_text(text)
    with pytest.raises(UserError, match="720 is twelve hours"):
        grid_plan("+grid=demo", "site=lab", *folder)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ([], {"nodes": 1, "tasks_per_node": 8, "gres": "gpu:a100:8"}),
        (["nodes=2"], {"nodes": 2, "tasks_per_node": 4, "gres": "gpu:a100:4"}),
        (["tasks_per_node=2"], {"nodes": 4, "tasks_per_node": 2, "gres": "gpu:a100:2"}),
        (["gres='tmp:9,gpu:v100'"], {"gres": "tmp:9,gpu:v100:8"}),
        (["gres=gpu:9"], {"gres": "gpu:9"}),
        (["gpus_per_node=1"], {"gpus_per_node": "8", "gres": None}),
        (["gpus_per_task=1"], {"gpus_per_task": None, "gpus_per_node": "8", "gres": None}),
        (["gpus_per_task=2", "nodes=2"], {"gpus_per_task": None, "gpus_per_node": "8"}),
    ],
)
def test_a_job_has_a_task_and_a_gpu_for_each_rank(typed, wanted):
    resources = asked("world_size=8", *(f"hydra.launcher.{x}" for x in typed))
    assert {key: resources.get(key) for key in wanted} == wanted
    assert resources["mem_gb"] == resources["tasks_per_node"] * asked()["mem_gb"]
    assert "--kill-on-bad-exit=1" in sbatch_parameters(resources, "", ())["srun_args"]


def test_ranks_must_fill_the_nodes_evenly_and_the_report_takes_one_task():
    with pytest.raises(UserError, match="must be 8, which is world_size"):
        asked("world_size=8", "hydra.launcher.nodes=3")
    site = grid_plan(*PAPER, "world_size=8", "hydra.launcher.nodes=2").site
    assert "nodes" not in report_resources(site, PARTITIONS)
