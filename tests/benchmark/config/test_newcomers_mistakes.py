"""What someone who adds a dataset runs into first."""

import pytest
from helpers import cell_and_site

from benchmark import train
from benchmark.errors import UserError


def test_asymmetric_noise_names_the_key_that_a_dataset_lacks(tmp_path):
    (tmp_path / "dataset").mkdir()
    file = tmp_path / "dataset/mine.yaml"
    chosen = "--config-dir", str(tmp_path), "dataset=mine", "annotation=asym40", "method=naive"
    file.write_text("_target_: toys.bars\n")
    with pytest.raises(UserError, match=r"Add `flips: .* to dataset/mine\.yaml"):
        cell_and_site(*chosen)
    file.write_text("_target_: toys.bars\nflips: [[0, 1]]\n")
    assert cell_and_site(*chosen)[0].annotation.arguments["flips"] == [[0, 1]]


def test_train_points_to_the_command_that_has_a_dry_run():
    with pytest.raises(UserError, match="delta-bench sweep"):
        train.main(["annotation=sym40", "method=naive", "dry_run=true"])


def test_a_test_share_that_is_no_number_is_refused(tmp_path):
    folder = "dataset=folder", f"dataset.images={tmp_path}", "annotation=given", "method=naive"
    with pytest.raises(UserError, match="test_share must be a number"):
        cell_and_site(*folder, "dataset.test_share=false")
