from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from delta_core import Votes, WeakLabels
from delta_core.labels.crossfit import cross_fit

TABLES = arrays(np.int64, (6, 3), elements=st.integers(-1, 3))


def masks(table):
    return (table[..., None] == np.arange(4)) | (table[..., None] < 0)


@given(TABLES, st.lists(st.integers(0, 5), min_size=1))
def test_choosing_images_keeps_their_votes(table, rows):
    chosen = Votes.of_table(table, 4)[np.array(rows)]
    assert len(chosen.entries) == (table[rows] >= 0).sum()
    assert b"".join(chosen.as_bytes()) == masks(table[rows]).tobytes()


def test_memory_follows_the_votes_given():
    votes = Votes(np.array([[0, 999, 999], [999_999, 0, 5]]), 1_000_000, 1000, 1000)
    assert votes[999_998:].entries.tolist() == [[1, 0, 5]]


@pytest.mark.parametrize("entries", [[[0, 0, 2]], [[1, 0, 0], [0, 0, 0]], [[0, 0]]])
def test_wrong_entries_are_refused(entries):
    with pytest.raises(ValueError, match="must be"):
        Votes(np.array(entries), 2, 1, 2)


def test_labels_that_stand_are_not_flagged_where_the_votes_tie():
    table = torch.stack([torch.arange(200) % 4, torch.randint(4, (200,))], dim=1)
    labels = replace(WeakLabels.noisy(table[:, 0], 4), votes=Votes.of_table(table.numpy(), 4))
    found = cross_fit(torch.randn(200, 8), labels).relabelled(labels, "noise")
    assert "so they stand" in found.warning
    assert not found.flagged.any()
