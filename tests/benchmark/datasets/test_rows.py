"""Datasets that are not in memory."""

import numpy as np
import on_disk
import pytest
import torch
from helpers import digests, read_json

from benchmark.datasets import Split
from benchmark.launch.run_cell import run_cell
from delta_core import Batches, WeakLabels

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 3, 13, 9), dtype=np.uint8)
LABELS = np.arange(300) % 3


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "images.npy", PIXELS)
    return np.load(tmp_path / "images.npy", mmap_mode="r")


def test_a_cell_ends_the_same_from_disk_as_from_memory(plan, tmp_path):
    def finished(by_rows):
        own_cache = f"cache_dir={tmp_path / str(by_rows)}"
        small = ["resolution=6", "evaluation.samples_per_class=4", "review_images=8", own_cache]
        dataset = ["dataset=many_bars", f"dataset.by_rows={by_rows}"]
        path = run_cell(*plan(*dataset, "method=two_stage", *small))
        result, pictures = read_json(path), digests(sorted(path.parent.glob("*.png")))
        return result["weights_sha256"], result["metrics"], result["protocol"], [*pictures.values()]

    assert finished(True) == finished(False)


def test_only_the_rows_of_a_batch_are_read():
    data = on_disk.many_bars(None, by_rows=True)
    on_disk.reads.clear()
    train = data.first(200, 10).held_out(8).resized(4).train[::2]
    batches = Batches(train.images, WeakLabels.clean(torch.from_numpy(train.labels), 4), 5)
    assert on_disk.reads == []
    assert batches.at(3).images.shape == (5, 1, 4, 4)
    assert on_disk.reads == [5]


@pytest.mark.parametrize("view", [lambda x: x, np.asarray])
def test_a_memory_map_is_not_copied_and_reads_as_an_array_does(mapped, view):
    ours, plain = (Split(x, LABELS)[LABELS > 0].resized(5) for x in (view(mapped), PIXELS))
    assert not isinstance(ours.images, np.ndarray)
    for rows in (3, slice(0), slice(None, None, -1), np.array([[7, 2], [2, 0]]), ours.labels == 1):
        np.testing.assert_array_equal(ours.images[rows], plain.images[rows], strict=True)
    with pytest.raises(ValueError, match="by whole rows"):
        ours.images[:, 0]
    assert ours.sha256() == plain.sha256()
    assert np.array_equal(ours.originals.digests, plain.originals.digests)


def test_batches_go_to_the_device_that_is_named(mapped):
    labels = WeakLabels.clean(torch.from_numpy(LABELS), 3)
    batch = Batches(mapped, labels, 4, device="meta").at(0)
    assert all(x.is_meta for x in (batch.images, batch.indices, batch.labels.mask))
    from_disk, plain = (Batches(x, labels).at(5) for x in (mapped, torch.from_numpy(PIXELS)))
    assert torch.equal(from_disk.images, plain.images)


@pytest.mark.parametrize("images", [PIXELS[:, 0], PIXELS[1:]])
def test_images_of_a_wrong_shape_are_refused(images):
    with pytest.raises(ValueError, match=r"300 labels need images of the shape \(300, channels"):
        Split(images, LABELS)
