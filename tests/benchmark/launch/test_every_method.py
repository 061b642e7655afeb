"""What every method in sweeps/method must pass, on each kind of label that it takes."""

import pytest
from helpers import FEW, TESTS, cell_and_site

from benchmark.config.declarations import Declarations
from benchmark.config.yaml_files import Catalogue
from benchmark.diagnostics.method_checks import CHECKS, Trial, small_cells

CATALOGUE = Catalogue(TESTS / "configs")
FURTHER = [check for check in CHECKS if check is not Trial.runs_to_the_end]


def cases():
    for method in [*Catalogue().names("method"), "two_optimisers"]:
        content = CATALOGUE.load("method", method)
        if Declarations.of(content).models:  # test_pretrained_runs.py checks these.
            continue
        for kind in content["takes"]:
            if kind == "clean" and len(content["takes"]) > 1:
                # The easy case of the other kinds, on which it gets all the checks.
                yield pytest.param(method, kind, {"steps": 2}, [], id=f"{method}-{kind}")
            else:
                yield pytest.param(method, kind, {}, FURTHER, id=f"{method}-{kind}")
        if "posterior" in content:
            typed = {"method.posterior": "transition"}
            yield pytest.param(method, "noisy", typed, FURTHER, id=f"{method}-transition")


@pytest.fixture(scope="module")
def site(cache):
    return cell_and_site("annotation=clean", "method=edm", "review_images=16", cache)[1]


@pytest.mark.parametrize(("method", "kind", "typed", "checks"), list(cases()))
def test_every_method(site, tmp_path, request, method, kind, typed, checks):
    cells = small_cells(CATALOGUE, method, FEW | typed)
    trial = Trial(cells[kind], site, cells, tmp_path)
    trial.runs_to_the_end()  # Each check raises if it fails, as test_own_method.py shows.
    request.getfixturevalue("no_label_review")
    for check in checks:
        check(trial)
