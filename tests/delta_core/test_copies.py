"""Finding neighbours, copies and flawed pictures from pixels."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photos import scene
from PIL import Image, ImageFilter

from delta_core.data import neighbours
from delta_core.data.copies import joined
from delta_core.data.looks import Looks, look_at


def saved_again(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=50)
    return Image.open(buffer)


CHANGES = {
    "same": Image.Image.copy,
    "jpeg": saved_again,
    "resized": lambda x: x.resize((40, 30)),
    "mirrored": lambda x: x.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "cropped": lambda x: x.crop((4, 2, 77, 57)),
    "darker": lambda x: x.point(lambda level: 0.8 * level),
}


def test_copies_are_grouped_and_other_pictures_are_not():
    scenes = [scene(n) for n in range(60)]
    made = [change(scenes[n]) for n, change in enumerate(CHANGES.values())]
    copies = Looks.of([look_at(x) for x in (*scenes, *made)]).copies
    assert copies.tolist() == [*range(60), *range(len(CHANGES))]


def test_a_look_that_a_whole_class_shares_is_no_copy():
    alike = [scene(n % 2).point(lambda level, n=n: level - n) for n in range(40)]
    assert Looks.of(list(map(look_at, alike))).copies.tolist() == list(range(40))


def test_flaws_are_judged_against_the_other_pictures():
    scenes = [scene(n) for n in range(20)]
    blurred, dark = (
        scenes[0].filter(ImageFilter.GaussianBlur(3)),
        scenes[1].point(lambda x: x // 10),
    )
    flaws = Looks.of(
        [look_at(x) for x in (*scenes, blurred, dark, Image.new("RGB", (9, 1)))]
    ).flaws()
    assert {name: np.flatnonzero(x[:22]).tolist() for name, x in flaws.items()} == {
        "blurred": [20],
        "dark": [21],
        "empty": [],
    }
    assert flaws["empty"][22]
    at_night = Looks.of([look_at(x.point(lambda level: level // 10)) for x in scenes]).flaws()
    assert not np.any(list(at_night.values()))


@pytest.mark.parametrize("most_exact", [10_000, 100])
def test_the_nearest_rows_are_found(most_exact, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_EXACT", most_exact)
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 16)), 9, axis=0) + 0.2 * rng.normal(size=(900, 16))
    rows = neighbours.unit(rows.astype(np.float32))
    found, cosines = neighbours.nearest(rows, 3)
    wanted = (3 * np.eye(900) - rows @ rows.T).argsort(axis=1)[:, :3]
    assert (found == wanted).mean() > 0.99
    assert cosines == pytest.approx((rows[:, None] * rows[found]).sum(axis=2), abs=1e-5)


@given(
    st.lists(st.integers(0, 9), min_size=8, max_size=8),
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=6),
)
def test_joining_is_the_transitive_closure(groups, pairs):
    linked = np.equal.outer(groups, groups)
    for one, other in pairs:
        linked[one, other] = linked[other, one] = True
    wanted = np.linalg.matrix_power(linked, 8).argmax(axis=1)
    assert joined(np.array(groups), np.array(pairs, int).reshape(-1, 2)).tolist() == wanted.tolist()
