"""The files that commands write: CSV for spreadsheets, and what a killed writer leaves."""

import csv
import io
import os
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from benchmark.support import files

CELLS = st.text(st.sampled_from('a\u00e9 ,"\r\n='))


@given(st.lists(st.tuples(CELLS, CELLS), max_size=3))
def test_any_text_comes_back_and_only_accents_bring_a_byte_order_mark(rows):
    written = files.csv_of(["a", "b"], [{"a": a, "b": b} for a, b in rows]).encode()
    _, *read = csv.reader(io.StringIO(written.decode("utf-8-sig"), newline=""))
    assert [tuple(map(files.csv_untext, row)) for row in read] == rows
    assert written.startswith(b"\xef\xbb\xbf") == ("\u00e9" in repr(rows))


def test_a_killed_writers_files_are_cleared_and_a_live_ones_are_not(tmp_path):
    code = "import os, sys, pathlib; from benchmark.support.files import write_atomically as w\n"
    code += "os.fsync = lambda _: os._exit(9); w(pathlib.Path(sys.argv[1]), 'x')"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"]).returncode == 9
    (killed,) = tmp_path.iterdir()
    machine, dead = killed.name.split(".")[-3:-1]
    kept = {f".b.{machine}.{os.getppid()}.partial", f".c.00000000.{dead}.partial", ".mine.partial"}
    for name in kept:
        (tmp_path / name).touch()
    (old := tmp_path / ".d.00000000.1.partial").mkdir()
    os.utime(old, (0, 0))
    files.write_atomically(tmp_path / "other", "x")
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "other"}
