"""A report places a method by its `report`, and by nothing else."""

from dataclasses import replace

import pytest
from helpers import cell_and_site

from benchmark.errors import UserError
from benchmark.reporting.results import Run, section_of
from benchmark.reporting.table_files import PAPER_TABLES

CLASSIFIER = "_target_: mine.Mine\ntakes: [noisy]\nversion: 1\nlabel: Mine\n"


@pytest.fixture
def run_of(tmp_path):
    (tmp_path / "method").mkdir()

    def run_of(method, text=None):
        if text:
            (tmp_path / f"method/{method}.yaml").write_text(text)
        chosen = "--config-dir", str(tmp_path), "annotation=sym40", f"method={method}"
        cell, _ = cell_and_site(*chosen)
        protocol = {"accuracy_images": 10, "split": "test"}
        return Run(cell.settings(), {}, cell.display(), metrics={"accuracy": 50}, protocol=protocol)

    return run_of


def test_a_new_classifier_stands_with_the_others_before_the_diffusion_models(run_of):
    mine = run_of("mine", CLASSIFIER + "_declares_: {report: {section: table3}}\n")
    table = PAPER_TABLES["table3"]
    (layout,) = table.layouts(table.tables([run_of("delta"), mine, run_of("ce")]))
    assert [one.text for one in layout.blocks[0].headings[-1][1:]] == ["CE", "Mine", "DELTA"]


def test_with_no_declaration_a_users_class_is_in_table_1_and_a_built_in_one_keeps_its_place(run_of):
    assert section_of(run_of("mine", CLASSIFIER)) == "table1"
    stored = run_of("rtdc")
    shown = {key: x for key, x in stored.display["method"].items() if key != "report"}
    assert section_of(replace(stored, display=stored.display | {"method": shown})) == "table2"


@pytest.mark.parametrize("declared", ["{section: table9}", "{also_in: table2}", "{table: 3}", "3"])
def test_a_wrong_declaration_is_refused_before_training(run_of, declared):
    with pytest.raises(UserError, match="`report`"):
        run_of("mine", f"{CLASSIFIER}_declares_:\n  report: {declared}\n")
