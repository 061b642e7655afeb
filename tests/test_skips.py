"""The suite's own guard against tests that are skipped unseen."""

import pytest
import skips

MARKED = "import pytest\n@pytest.mark.skipif(True, reason={!r})\ndef test_it(): pass"
CALLED = "import pytest\ndef test_it(): pytest.skip({!r})"
MODULE = "import pytest\npytest.skip({!r}, allow_module_level=True)"
DATA = "set DELTA_BENCH_CIFAR_DIR to a folder"


@pytest.mark.parametrize(
    ("source", "reason", "strict", "data_dir", "fails"),
    [
        (MARKED, "needs pdflatex", "", "", False),
        (MARKED, "needs pdflatex", "1", "", True),
        (CALLED, "needs pdflatex", "1", "", True),
        (MODULE, "needs pdflatex", "1", "", True),
        (MARKED, "needs a GPU", "1", "", False),
        (CALLED, DATA, "1", "", False),
        (CALLED, DATA, "1", "an empty folder", True),
    ],
    ids=["lenient", "marked", "called", "module", "gpu", "data unset", "data named but absent"],
)
def test_only_an_expected_skip_passes(
    pytester, monkeypatch, source, reason, strict, data_dir, fails
):
    pytester.makepyfile(source.format(reason))
    with monkeypatch.context() as inner:
        inner.setenv("DELTA_BENCH_NO_SKIPS", strict)
        inner.setenv("DELTA_BENCH_CIFAR_DIR", data_dir)
        inner.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        ended = pytester.inline_run("-p", "no:unraisableexception", plugins=[skips])
    assert ended.countoutcomes() == [0, not fails, fails]
    assert (ended.ret != pytest.ExitCode.OK) == fails


def test_the_guard_watches_this_suite(pytestconfig):
    assert pytestconfig.pluginmanager.is_registered(skips)
