"""How features are encoded: in which precision, by which process, and with what said of it."""

import logging
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from in_ranks import in_ranks
from tiny_models import save_encoder, save_generator

from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import FrozenUNet, NoisedFeatures
from benchmark.cleaning import clean_labels
from benchmark.datasets import cache as caching
from benchmark.datasets import feature_store
from benchmark.datasets.cache import FeatureCache, encoded
from benchmark.datasets.feature_store import FeatureStore
from benchmark.datasets.image_set import ImageArray
from benchmark.errors import UserError
from benchmark.runs import progress
from benchmark.support import terminal
from benchmark.training import runtime

CPU = torch.device("cpu")
PIXELS = np.random.default_rng(0).integers(256, size=(60, 1, 8, 8), dtype=np.uint8)
IMAGES, WANTED = ImageArray(PIXELS), PIXELS.reshape(60, -1).tolist()


class Counting:
    name, key, side, seen = "counting", "key", 8, 0

    def __call__(self, images):
        self.seen += len(images)
        return images.flatten(1).float()


class Stop(progress.StopRequest):
    def __init__(self, when):
        self._when = when

    @property
    def requested(self):
        return self._when()

    def take(self):
        raise SystemExit


@pytest.fixture(autouse=True)
def _portions_of_16(monkeypatch):
    monkeypatch.setattr(caching, "ROUNDS_A_PORTION", 2)
    monkeypatch.setattr(caching, "POLL_SECONDS", 0.001)


def rival(cache_dir):
    return FeatureStore(cache_dir / "features" / Counting.key, IMAGES.digests)


def test_two_cells_share_the_encoding_and_both_get_all_of_it(tmp_path):
    both_at_work, found = threading.Barrier(2, timeout=60), {}

    class Meeting(Counting):
        def __call__(self, images):
            if not self.seen:
                both_at_work.wait()
            return super().__call__(images)

    def cell(encoder):
        said = []
        features = FeatureCache(tmp_path, CPU, lambda *x: said.append(x))(encoder, IMAGES)
        found[encoder] = features.tolist(), said[-1]

    encoders = [Meeting(), Meeting()]
    threads = [threading.Thread(target=cell, args=[one]) for one in encoders]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(found.values()) == 2 * [(WANTED, ("encoding", 60, 60))]
    assert sum(one.seen for one in encoders) == 60


def test_the_rest_of_an_abandoned_portion_is_taken_over(tmp_path):
    other, encoder = rival(tmp_path), Counting()
    claim = other.claiming(range(16))
    assert claim.__enter__()
    said = []

    def abandon_once_waited_for(stage, done, total):
        said.append(done)
        if said[-2:] == [44, 44]:
            other.add([0, 1, 2], torch.tensor(WANTED[:3]).float())
            other.save()
            claim.__exit__(None, None, None)

    features = FeatureCache(tmp_path, CPU, abandon_once_waited_for)(encoder, IMAGES)
    assert (features.tolist(), encoder.seen) == (WANTED, 57)


def test_a_cell_that_waits_can_pause(tmp_path):
    said = []
    pause = Stop(lambda: said[-2:] == [44, 44])
    cache = FeatureCache(tmp_path, CPU, lambda _, done, total: said.append(done), pause)
    with rival(tmp_path).claiming(range(16)), pytest.raises(SystemExit):
        cache(Counting(), IMAGES)


def test_a_pause_keeps_a_part_of_a_portion(tmp_path):
    encoder = Counting()
    with pytest.raises(SystemExit):
        FeatureCache(tmp_path, CPU, pause=Stop(lambda: encoder.seen == 24))(encoder, IMAGES)
    assert FeatureCache(tmp_path, CPU)(encoder, IMAGES).tolist() == WANTED
    assert encoder.seen == 60


def test_ranks_share_each_portion(tmp_path):
    FeatureCache(tmp_path, CPU)(Counting(), IMAGES[:5])

    def cell():
        features = FeatureCache(tmp_path, CPU)(encoder := Counting(), IMAGES)
        return encoder.seen, features.tolist()

    assert in_ranks(2, cell) == [(32, WANTED), (23, WANTED)]


def test_no_file_is_opened_twice(tmp_path, monkeypatch):
    FeatureCache(tmp_path, CPU)(Counting(), IMAGES[40:])
    opened, safe_open = Counter(), feature_store.safe_open

    def counted(path, **options):
        opened[path] += 1
        return safe_open(path, **options)

    monkeypatch.setattr(feature_store, "safe_open", counted)
    FeatureCache(tmp_path, CPU)(Counting(), IMAGES[:50])
    assert list(opened.values()) == [1, 1]


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, caplog):
    (tmp_path / "features").touch()
    assert FeatureCache(tmp_path, CPU)(Counting(), IMAGES).tolist() == WANTED
    assert "cannot keep features" in caplog.text


def test_the_next_batch_is_read_meanwhile_and_its_error_waits_for_its_turn(tmp_path, monkeypatch):
    second_is_read = threading.Event()

    def read(images, side):
        if np.array_equal(images.images, PIXELS[8:16]):
            second_is_read.set()
            raise UserError("a broken file")
        return images.images

    class Waiting(Counting):
        def __call__(self, images):
            assert second_is_read.wait(60)
            return super().__call__(images)

    monkeypatch.setattr(ImageArray, "read", read)
    with pytest.raises(UserError, match="a broken file"):
        FeatureCache(tmp_path, CPU)(Waiting(), IMAGES)
    (kept := rival(tmp_path)).refresh()
    assert kept.known_count == 8


@pytest.mark.parametrize(
    ("precision", "has_it", "limit", "autocast"),
    [
        ("auto", True, "", torch.bfloat16),
        ("auto", True, "AVX512_CORE_AMX", torch.bfloat16),
        ("auto", True, "avx2", None),
        ("auto", False, "", None),
        ("float32", True, "", None),
        ("bfloat16", False, "", torch.bfloat16),
    ],
)
def test_the_cache_follows_the_precision(plan, monkeypatch, precision, has_it, limit, autocast):
    monkeypatch.setattr(runtime, "cpu_facts", lambda: {"avx512_bf16": has_it})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert runtime.feature_cache(plan(f"precision={precision}")[1], CPU).autocast == autocast


def test_features_in_bfloat16_are_near_the_others_and_kept_apart(tmp_path):
    class Mixing(Counting):
        def __call__(self, images):
            return super().__call__(images) @ torch.linspace(0, 1, 64 * 4).view(64, 4)

    cache, encoder = FeatureCache(tmp_path, CPU), Mixing()
    exact, rough = cache(encoder, IMAGES), replace(cache, autocast=torch.bfloat16)(encoder, IMAGES)
    assert not torch.equal(rough, exact)
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    assert torch.equal(cache(encoder, IMAGES), exact)


def test_noise_levels_stay_exact_in_bfloat16(tmp_path):
    noised = NoisedFeatures(FrozenUNet(ModelFiles(save_generator(tmp_path), "tiny")), 2, 0.1, 10.0)
    rough, exact = (encoded(noised, torch.tensor(PIXELS[:4]), x) for x in (torch.bfloat16, None))
    assert torch.equal(rough[..., 0], exact[..., 0])
    assert 0 < (rough - exact)[..., 1:].norm() < 0.03 * exact[..., 1:].norm()


def test_labels_are_cleaned_in_the_precision_that_is_asked_for(tmp_path):
    labels = np.arange(60) % 2
    pixels, options = PIXELS // 8, {"encoder": save_encoder(tmp_path), "side": 8}
    pixels[labels == 1, :, :4] += 200
    rough, exact = (
        clean_labels(pixels, labels, precision=x, **options) for x in ("bfloat16", "float32")
    )
    assert rough.classes.tolist() == exact.classes.tolist() == labels.tolist()
    assert not torch.equal(rough.posterior, exact.posterior)
    with pytest.raises(ValueError, match="precision must be"):
        clean_labels(pixels, labels, precision="half")


@pytest.mark.parametrize("on_a_terminal", [False, True])
def test_lines_stand_in_for_the_bar_off_a_terminal(tmp_path, monkeypatch, capsys, on_a_terminal):
    encoder, logger = Counting(), logging.getLogger("benchmark")
    monkeypatch.setattr("time.monotonic", lambda: 1.0 * encoder.seen)
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 10)
    monkeypatch.setattr(terminal.Console, "is_terminal", on_a_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(logger, "handlers", [])
    terminal.show_notes()
    FeatureCache(tmp_path, CPU)(encoder, IMAGES)
    lines = ["16 of 60, about 44 s left", "48 of 60, about 12 s left"]
    expected = [] if on_a_terminal else [f"Encoding with counting: {line}" for line in lines]
    assert capsys.readouterr().err.splitlines()[1:] == expected


def test_the_pace_starts_anew_with_each_set():
    pace = progress.Pace()
    reports = [(0, 10, 0), (5, 10, 10), (1, 10, 100), (2, 10, 101), (4, 20, 200), (6, 20, 206)]
    assert [pace.seconds_left(*x) for x in reports] == [None, 10, None, 8, None, 42]
