"""Planning merges and resolves settings as OmegaConf does, which ids were first made with."""

from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from benchmark.config.settings import merged, resolved

LEAVES = st.none() | st.integers(0, 2) | st.just("???")
TREES = st.dictionaries(
    st.sampled_from("abc"), LEAVES | st.dictionaries(st.sampled_from("abc"), LEAVES)
)


@given(TREES, TREES)
def test_merged_is_omegaconfs_merge(base, over):
    assert merged(base, over) == OmegaConf.to_container(OmegaConf.merge(base, over))


def test_a_remembered_answer_is_a_copy_and_follows_the_environment(monkeypatch):
    resolved({"a": [1], "b": "${a}"})["b"].append(2)
    assert resolved({"a": [1], "b": "${a}"}) == {"a": [1], "b": [1]}
    for value in ("one", "two"):
        monkeypatch.setenv("PLACE", value)
        assert resolved({"a": "${oc.env:PLACE}"}) == {"a": value}
