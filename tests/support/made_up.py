"""Result files with made-up numbers, for the tests of reports."""

import io
import os
from difflib import unified_diff

from helpers import TESTS, cell_and_site
from PIL import Image

from benchmark.runs.folder import REAL_IMAGES, RunFolder
from benchmark.runs.records import record_of

PROTOCOL = {"samples": 100, "reference": "train", "reference_images": 100, "k": 3}
PROTOCOL |= {"split": "test", "accuracy_images": 50, "extractor_sha256": "a", "judge_sha256": "a"}
CLASSES = ["cat", "dog"]
RENDERER = {"pretrained": ["google/ddpm-cifar10-32"], "steps": 200, "batch_size": 16}
NEAREST_GREY, DRAWN_GREY = 60, 180


def cell_of(settings):
    return cell_and_site("annotation=random", "method=delta", *settings.split())[0]


def store(results_dir, cell, fid, accuracy=50.0, samples_png=None, **changes):
    result = {
        **record_of(cell),
        **{"extractor": "judge", "weights_sha256": "", "labels_sha256": "", "protocol": PROTOCOL},
        "metrics": {"fid": fid, "accuracy": accuracy},
    }
    return RunFolder(results_dir, cell).write_result(result | changes, samples_png)


def latent_scores(distance):
    """All get worse as the class-wise distance grows."""
    percents = ("density", "coverage", "cw_density", "cw_coverage", "consistency")
    return {"fid": distance / 10, "cw_fid": distance} | dict.fromkeys(percents, 100 - distance / 10)


def sheet(grey):
    Image.new("L", (8 * len(CLASSES), 16), grey).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def store_latent(results_dir, cell, distance=100.0, accuracy=90.0, **changes):
    """A result of profile latent, with its controls and pictures if the method samples."""
    counts = (2500, 500) if cell.dataset.name == "imagenette" else (10000, 3000)
    protocol = PROTOCOL | {"space": dict(zip(("train_images", "test_images"), counts, strict=True))}
    result = {"extractor": "space", "protocol": protocol, "metrics": {"accuracy": accuracy}}
    if cell.method.declares.report.get("section") == "table3":
        return store(results_dir, cell, 0, **result | changes)
    result["metrics"] |= latent_scores(distance)
    protocol["real_images"] = {"samples": counts[1], **latent_scores(36.0)}
    protocol["gaussian"] = {"samples": 3000, **latent_scores(27.0 + cell.seed)}
    result["sample_grid"] = {"classes": CLASSES, "judged": [[0, 1], [0, 0]]}
    if drawn := bool(cell.renderer):
        del protocol["gaussian"]
        protocol |= {"renderer": RENDERER, "rendered_real": {"samples": 100, **latent_scores(77.0)}}
    else:
        result["sample_grid"]["shows"] = "nearest"
    tiles = sheet(DRAWN_GREY if drawn else NEAREST_GREY)
    path = store(results_dir, cell, 0, samples_png=tiles, **result | changes)
    path.with_name(REAL_IMAGES).write_bytes(sheet(0))
    return path


def assert_golden(name, text):
    """DELTA_BENCH_REWRITE_GOLDEN=1 writes the file anew, and fails so that it is looked at."""
    path = TESTS / "golden" / name
    golden = path.read_text(encoding="utf-8")
    if os.environ.get("DELTA_BENCH_REWRITE_GOLDEN"):
        path.write_text(text, encoding="utf-8")
    changes = "".join(unified_diff(golden.splitlines(True), text.splitlines(True), name, "now"))
    assert not changes, changes  # pytest's own diff of long texts can take minutes
