import io

import pytest
from helpers import read_json
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmark.launch.run_cell import run_cell
from benchmark.runs.progress import read_log
from benchmark.training import checkpoints, logs

pytestmark = pytest.mark.usefixtures("no_label_review")
FAST = ["method=delta_fast", "annotation=sym40", "extractor=none"]


def events_in(folder):
    return EventAccumulator(str(folder)).Reload()


def test_the_events_are_the_log_also_across_a_resume(plan, monkeypatch, tmp_path):
    monkeypatch.setattr(logs, "LEAST_IMAGES_A_GRID", 32)
    cell, site = plan(*FAST)

    def stop(stage, done, total):
        if done == 6:  # so that step 6 has been logged, and is done again
            checkpoints.newest_first(site.results_dir / cell.folder_name)[0].unlink()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(cell, site, stop)
    result = run_cell(cell, site)
    events, lines = events_in(result.parent), read_log(result.parent / "log.jsonl")
    assert {"lr", "posterior_entropy", "transition_diagonal", "images_per_second"} < lines[0].keys()
    for name in lines[0].keys() - {"step"}:
        assert [x.step for x in events.Scalars(name)] == list(range(1, 9))
        assert [x.value for x in events.Scalars(name)] == pytest.approx([x[name] for x in lines])
    assert b"steps=8" in events.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
    grids = events.Images("samples")
    assert [grid.step for grid in grids] == [4, 8]
    assert Image.open(io.BytesIO(grids[0].encoded_image_string)).size == (4 * 10, 3 * 10)

    silent = run_cell(*plan(*FAST, "tensorboard=false", f"results_dir={tmp_path / 'silent'}"))
    assert not list(silent.parent.glob("events*"))
    assert read_json(silent)["weights_sha256"] == read_json(result)["weights_sha256"]


def test_a_helper_has_events_of_its_own(plan):
    folder = run_cell(*plan("method=two_stage", "extractor=none")).parent
    assert "loss_generative" in events_in(folder).Tags()["scalars"]
    assert len(events_in(folder / "events.classifier").Scalars("loss")) == 8
