"""A method in two files outside the checkout."""

import sys

import pytest
from forked import run
from helpers import FEW, LIGHT_EVALUATION, TESTS

from benchmark import check

YAML = """
label: "Mine & <yours>"
takes: [noisy]
family: diffusion
_target_: {module}.Mine
version: 1
"""
CODE = """
import itertools

import torch

from delta_core import Losses, Naive

CALLS = itertools.count()


class Mine(Naive):
    takes = frozenset({takes})

    def losses(self, batch, step):
        loss = super().losses(batch, step).terms["generative"]
        return Losses({terms})
"""


def write(folder, module, terms='{"own": loss}', takes='["noisy"]'):
    (folder / "lab/method").mkdir(parents=True)
    (folder / "lab/method/mine.yaml").write_text(YAML.format(module=module))
    (folder / f"lab/method/{module}.py").write_text(CODE.format(terms=terms, takes=takes))


@pytest.mark.parametrize(
    ("module", "fault", "failed"),
    [
        ("sound", {}, []),
        ("detached", {"terms": '{"own": loss, "idle": loss.detach()}'}, ["each loss term"]),
        ("other_kinds", {"takes": '["noisy", "semi"]'}, ["each loss term"]),
        ("stateful", {"terms": '{"own": loss * (1 + next(CALLS))}'}, ["resumes", "ignores"]),
    ],
)
@pytest.mark.usefixtures("no_label_review")
def test_the_checks_find_a_fault(tmp_path, cache, capsys, monkeypatch, module, fault, failed):
    monkeypatch.setattr(sys, "path", [*sys.path])
    write(tmp_path, module, **fault)
    few = [f"{key}={value}" for key, value in FEW.items() if fault]
    status = check.main(["--config-dir", str(tmp_path / "lab"), "method=mine", *few, cache])
    lines = [x for x in capsys.readouterr().out.splitlines() if x.startswith("FAILED")]
    assert (status, len(lines)) == (bool(failed), len(failed))
    assert all(words in line for words, line in zip(failed, lines, strict=True))


def test_it_joins_a_grid_and_gets_its_column(tmp_path, cache):
    write(tmp_path, "mine")
    (tmp_path / "lab/dataset").symlink_to(TESTS / "configs/dataset")
    small = [
        "dataset=bars",
        "resolution=8",
        "steps=4",
        "evaluation.accuracy_images=8",
        "precision=float32",
        *LIGHT_EVALUATION,
        cache,
    ]
    chosen = ["+grid=table1", "annotations=sym40", "methods=mine"]
    # test_commands.py shows that a worker which is not forked finds the user's module too.
    ended = run("sweep", "--config-dir", "lab", *chosen, *small, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert r"Mine \&" in (tmp_path / "reports/table1.tex").read_text()
