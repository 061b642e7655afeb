import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers import cell_and_site

from benchmark.datasets import downloads
from benchmark.datasets.downloads import RemoteFile, has_digest, obtain
from benchmark.errors import UnavailableError, UserError

CONTENT = bytes(range(256)) * 100


@pytest.fixture
def file(mirror):
    (mirror.folder / "set.bin").write_bytes(CONTENT)
    return RemoteFile(f"{mirror.url}/set.bin", has_digest("md5", hashlib.md5(CONTENT).hexdigest()))


@pytest.fixture
def site(tmp_path):
    return cell_and_site("annotation=clean", "method=edm", f"cache_dir={tmp_path / 'cache'}")[1]


def left_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_many_at_once_download_once_and_show_progress(file, mirror, site, monkeypatch, caplog):
    mirror.pause_seconds = 0.2
    monkeypatch.setattr(downloads, "PROGRESS_SECONDS", 0)
    with caplog.at_level("INFO"), ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: obtain(file, [site.data_dir], site), range(3)))
    assert [path.read_bytes() for path in paths] == [CONTENT] * 3
    assert (mirror.requests, left_in(site.data_dir)) == (["set.bin"], ["set.bin"])
    assert "50%" in caplog.text


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("stalls", "timed out"),
        ("breaks off", "broke off after 12,800 of 25,600 bytes"),
        ("is gone", "Not Found"),
        ("is a login page", "fails its checksum"),
    ],
)
def test_a_failed_download_leaves_no_file_to_use_and_says_what_to_put_where(
    file, mirror, site, monkeypatch, fault, message
):
    if fault == "stalls":
        monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2)
        mirror.pause_seconds = 2
    mirror.breaks_off = fault in ("stalls", "breaks off")
    if fault == "is gone":
        (mirror.folder / "set.bin").unlink()
    if fault == "is a login page":
        (mirror.folder / "set.bin").write_text("<html>")
    with pytest.raises(UnavailableError, match=message) as caught:
        obtain(file, [site.data_dir], site)
    assert file.url in str(caught.value)
    assert f"Put that file in {site.data_dir}" in str(caught.value)
    assert left_in(site.data_dir) == [".set.bin.partial"] * mirror.breaks_off


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_carries_on(file, mirror, site, takes_ranges):
    mirror.breaks_off, mirror.takes_ranges = True, takes_ranges
    with pytest.raises(UnavailableError, match="carries on"):
        obtain(file, [site.data_dir], site)
    mirror.breaks_off = False
    assert obtain(file, [site.data_dir], site).read_bytes() == CONTENT
    assert mirror.starts == [0, len(CONTENT) // 2 * takes_ranges]


@pytest.mark.parametrize("left", [CONTENT * 2, CONTENT, b"<html>", b""], ids=len)
def test_whatever_a_killed_download_left_the_file_comes_whole(file, site, left):
    site.data_dir.mkdir(parents=True)
    (site.data_dir / ".set.bin.partial").write_bytes(left)
    assert obtain(file, [site.data_dir], site).read_bytes() == CONTENT
    assert left_in(site.data_dir) == ["set.bin"]


def test_a_corrupt_file_is_named_and_left_alone(file, mirror, site, tmp_path):
    (tmp_path / "set.bin").write_bytes(CONTENT[:-1])
    with pytest.raises(UserError, match=f"{tmp_path}/set.bin fails its checksum"):
        obtain(file, [tmp_path], site)
    assert ((tmp_path / "set.bin").read_bytes(), mirror.requests) == (CONTENT[:-1], [])


def test_the_cache_takes_what_a_read_only_folder_cannot(file, mirror, site, tmp_path, monkeypatch):
    shared = tmp_path / "shared"
    shared.mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: path != shared)  # root can write anywhere
    for _ in range(2):
        assert obtain(file, [shared / "set"], site) == site.cache_dir / "data/set.bin"
    assert (list(shared.iterdir()), mirror.requests) == ([], ["set.bin"])


def test_download_false_asks_no_server_and_a_mirror_replaces_the_address(file, mirror, site):
    with pytest.raises(UnavailableError, match="download=false"):
        obtain(file, [site.data_dir], replace(site, download=False))
    assert mirror.requests == []
    elsewhere = replace(file, url="no-such-scheme://home/set.bin")
    path = obtain(elsewhere, [site.data_dir], replace(site, mirror=f"{mirror.url}/"))
    assert path.read_bytes() == CONTENT
