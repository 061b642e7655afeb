"""Planning merges and resolves settings as OmegaConf does, which ids were first made with."""

from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from benchmark.config.library_defaults import with_defaults
from benchmark.config.settings import merged, resolved
from benchmark.config.yaml_files import PACKAGED_DIR, Catalogue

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


def test_a_reference_may_lead_through_other_parts():
    tree = {"a": {"x": "${b.y}"}, "b": {"y": "${steps}"}, "steps": 3, "other": {"z": 1}}
    assert resolved(tree) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)


def test_packaged_files_are_read_as_omegaconf_reads_them():
    """PyYAML reads them, for speed, and would take 1e-3 for text."""
    for path in PACKAGED_DIR.glob("*/*.yaml"):
        if "defaults" not in (written := OmegaConf.to_container(OmegaConf.load(path))):
            assert Catalogue().load(path.parent.name, path.stem) == with_defaults(written), path
