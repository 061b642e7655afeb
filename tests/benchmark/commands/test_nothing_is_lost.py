import pytest
from helpers import DELTA_ON_BARS, digests
from PIL import Image

from benchmark import classify, sample, train
from benchmark.errors import UserError


@pytest.fixture
def trained(tmp_path, cache):
    argv = [*DELTA_ON_BARS, cache, f"results_dir={tmp_path / 'r'}"]
    assert train.main(argv) == 0
    return argv, next(tmp_path.glob("r/bars*"))


def test_a_run_gets_its_lost_files_back_or_says_so(trained, caplog):
    argv, run = trained
    lost = [run / name for name in ("samples.png", "labels.csv", "weights.safetensors")]
    (run / "labels.html").write_text("edited")
    before = digests([*lost, run / "labels.html", run / "result.json"])
    for path in lost:
        path.unlink()
    assert train.main(argv) == 0
    assert digests(before) == before
    for path in (lost[1], *run.glob("checkpoint*")):
        path.unlink()
    assert train.main(argv) == 0
    assert "has lost labels.csv, and its checkpoint" in caplog.text


def test_a_users_file_is_replaced_only_on_request(trained, tmp_path, caplog):
    at, table = f"run={trained[1]}", tmp_path / "labels.csv"
    drawing = [at, "count=1", f"out_dir={tmp_path / 'out'}"]
    assert sample.main(drawing) == sample.main([*drawing, "count=2"]) == 0
    Image.new("L", (8, 8)).save(own := tmp_path / "out/3-_x___bottom/seed0-0000.png")
    table.write_text("file,label\n")
    (tmp_path / "out/photo.raw").touch()
    before = digests([own, table])
    classifying = [at, f"images={tmp_path / 'out'}", f"out_file={table}"]
    for command, argv in ((sample, drawing), (classify, classifying)):
        with pytest.raises(UserError, match="overwrite=true"):
            command.main(argv)
    assert digests(before) == before
    assert classify.main([*classifying, "overwrite=true"]) == classify.main(classifying) == 0
    assert "photo.raw" in caplog.text
    table.write_text("file,predicted,p(a),p(b)\ncorrected.png,b,0.9,0.1\n")
    with pytest.raises(UserError, match="overwrite=true"):
        classify.main(classifying)
