"""What every method in sweeps/method must pass, on each kind of label that it takes."""

import pytest
from helpers import TESTS, cell_and_site

from benchmark.config.yaml_files import Catalogue
from benchmark.launch.method_checks import CHECKS, Trial, small_cells

CATALOGUE = Catalogue(TESTS / "configs")


def cases():
    for method in [*Catalogue().names("method"), "two_optimisers"]:
        content = CATALOGUE.load("method", method)
        if "_models_" in content:  # tests/pretrained checks these, with tiny models
            continue
        for kind in content["takes"]:
            yield pytest.param((method, kind, {}), id=f"{method}-{kind}")
        if "posterior" in content:
            case = (method, "noisy", {"method.posterior": "transition"})
            yield pytest.param(case, id=f"{method}-transition")


@pytest.fixture(scope="module")
def site(cache):
    return cell_and_site("annotation=clean", "method=edm", cache)[1]


@pytest.fixture(scope="module", params=list(cases()))
def trial(request, site, tmp_path_factory):
    method, kind, typed = request.param
    cells = small_cells(CATALOGUE, method, typed)
    return Trial(cells[kind], site, cells, tmp_path_factory.mktemp("trial"))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_every_method(trial, check):
    check(trial)  # raises CheckError; tests/own/test_own_method.py shows that each one can
