"""Result files with made-up numbers, for the tests of reports."""

import os
from difflib import unified_diff

from helpers import TESTS, cell_and_site

from benchmark.runs.folder import RunFolder

PROTOCOL = {"samples": 100, "reference": "train", "reference_images": 100, "k": 3}
PROTOCOL |= {"split": "test", "accuracy_images": 50, "extractor_sha256": "a", "judge_sha256": "a"}


def cell_of(settings):
    return cell_and_site("annotation=random", "method=delta", *settings.split())[0]


def store(results_dir, cell, fid, accuracy=50.0, **changes):
    result = {
        **{"schema": 1, **cell.coordinates, "steps": cell.training.steps, "extractor": "judge"},
        **{"training_id": cell.training_id, "evaluation_id": cell.evaluation_id},
        **{"weights_sha256": "", "labels_sha256": "", "protocol": PROTOCOL},
        **{"settings": cell.settings(), "overrides": cell.overrides, "display": cell.display()},
        "metrics": {"fid": fid, "accuracy": accuracy},
    }
    return RunFolder(results_dir, cell).write_result(result | changes, None)


def assert_golden(name, text):
    """DELTA_BENCH_REWRITE_GOLDEN=1 writes the file anew, and fails so that it is looked at."""
    path = TESTS / "golden" / name
    golden = path.read_text(encoding="utf-8")
    if os.environ.get("DELTA_BENCH_REWRITE_GOLDEN"):
        path.write_text(text, encoding="utf-8")
    changes = "".join(unified_diff(golden.splitlines(True), text.splitlines(True), name, "now"))
    assert not changes, changes  # pytest's own diff of long texts can take minutes
