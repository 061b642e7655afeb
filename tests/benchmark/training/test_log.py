"""The training log on resuming."""

from pathlib import Path

import pytest

from benchmark.training.loop import TrainingLog


def test_a_log_that_cannot_be_read_is_not_overwritten(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("stale file handle")

    (log := tmp_path / "log.jsonl").write_text('{"step": 1}\n')
    monkeypatch.setattr(Path, "read_bytes", fail)
    with pytest.raises(OSError, match="stale"):
        TrainingLog(log, resumed_step=1)
    assert log.read_text() == '{"step": 1}\n'
