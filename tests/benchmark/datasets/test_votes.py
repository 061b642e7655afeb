"""What the importer makes of several annotators."""

import pytest
from photos import NAMES, make, save, text_of

from benchmark.datasets.importing.dataset import Source, collect
from delta_core.data import votes

LONG = ["file", "label", "annotator"]


@pytest.fixture
def rows(tmp_path):
    return [row[:2] for row in make(tmp_path)[:8]]


@pytest.fixture
def collected(tmp_path):
    def read(rows, header, **settings):
        save(tmp_path, text_of(rows, header))
        return collect(Source(tmp_path / "photos", tmp_path / "labels.csv", 8, **settings), None)

    return read


def test_a_column_each_and_a_row_a_vote_are_the_same_data(rows, collected):
    wide = [[file, label, NAMES[0], label if n else ""] for n, (file, label) in enumerate(rows)]
    people = ["rater_1", "rater_2", "rater_3"]
    long = [[row[0], x, who] for row in wide for who, x in zip(people, row[1:], strict=True) if x]
    found = collected(wide, ["file", *people])
    assert found.sha256 == collected(long[::-1], LONG).sha256
    assert found.annotators == tuple(people)
    assert (found.votes.mask(0) == found.given).all()
    assert found.votes.mask(2)[0].all()


def test_a_changed_vote_is_other_data_though_the_majority_stays(rows, collected):
    header = ["file", "rater_1", "rater_2", "rater_3"]
    one, other = (collected([[f, x, x, odd] for f, x in rows], header) for odd in NAMES[:2])
    assert (one.given == other.given).all()
    assert one.sha256 != other.sha256


def test_a_label_in_a_table_without_annotators_is_a_vote_too(tmp_path, rows):
    photos = tmp_path / "photos"
    votes = [[file, x, who] for file, _ in rows[:4] for x, who in zip(NAMES, "AB", strict=False)]
    (photos / "metadata.csv").write_text(text_of(votes, LONG))
    plain = [[file.split("/")[1], label] for file, label in rows[4:]]
    (photos / "train/metadata.csv").write_text(text_of(plain, ["file", "label"]))
    found = collect(Source(photos, None, 8), None)
    unnamed = found.votes.mask(found.annotators.index("(unnamed)"))
    assert (unnamed == found.given).all(axis=1).sum() == len(plain)


def test_votes_that_never_differ_keep_the_id_of_plain_labels(rows, collected):
    named = collected([[*row, who] for row in rows for who in "AB"], LONG)
    assert (named.votes, named.sha256) == (None, collected(rows, LONG[:2]).sha256)


def test_a_trusted_majority_is_not_weighed_again(rows, collected):
    wide, header = [[f, x, x, NAMES[0]] for f, x in rows], ["file", "vote1", "vote2", "vote3"]
    assert collected(wide, header, trusted=True, measured=False).votes is None


def test_a_large_crowd_keeps_every_vote_and_its_hash_ignores_their_order():
    images = [{"busy": (0,), f"a{n}": (1,), f"b{n}": (2,)} for n in range(1000)]
    found, names = votes.listed_votes(images, 1000)
    assert (len(names), len(found.entries)) == (2001, 3000)
    other, _ = votes.listed_votes([dict(reversed(x.items())) for x in images], 1000)
    assert list(found.as_bytes()) == list(other.as_bytes())
    assert sum(map(len, found.as_bytes())) == found.entries.nbytes
