"""Each method trains in bfloat16, samples, is scored and resumes, with narrow real networks."""

import math
from dataclasses import replace

import pytest
from helpers import FEW, cell_and_site, read_json
from tiny_models import save_autoencoder, save_encoder, save_generator

from benchmark.config.cell import Component
from benchmark.config.declarations import Declarations
from benchmark.config.yaml_files import Catalogue
from benchmark.diagnostics.method_checks import Trial, small_cells
from benchmark.launch.run_cell import run_cell

CATALOGUE = Catalogue()
DECLARED = {name: CATALOGUE.load("method", name) for name in CATALOGUE.names("method")}
FROM_SCRATCH = [name for name, content in DECLARED.items() if not Declarations.of(content).models]
COLOUR_BARS = Component("colour_bars", "toys.colour_bars", {})
PIXELS = Component("pixels", "toys.Pixels", {})
SMALL_DIT = {"method.network.width": 32, "method.network.depth": 3, "method.network.patch": 2}


def weak_kinds(method):
    takes = DECLARED[method]["takes"]
    return [kind for kind in takes if kind != "clean"] or takes


@pytest.fixture
def site(gpu, cache, tmp_path):
    machine = [f"device={gpu}", "precision=bfloat16", cache, f"results_dir={tmp_path / 'r'}"]
    return cell_and_site("annotation=clean", "method=edm", *machine)[1]


def cells_of(method, typed=None):
    cells = small_cells(CATALOGUE, method, FEW | {"resolution": 16} | (typed or {}), None, "small")
    return {kind: replace(x, dataset=COLOUR_BARS, extractor=PIXELS) for kind, x in cells.items()}


def check_result(path, gpu):
    result = read_json(path)
    assert (result["hardware"]["device"], result["runtime"]["precision"]) == (gpu.type, "bfloat16")
    assert all(map(math.isfinite, result["metrics"].values()))
    return result


def check_trial(cells, kind, site, folder, gpu):
    trial = Trial(cells[kind], site, cells, folder, str(gpu))
    trial.runs_to_the_end()  # Each check raises if it fails.
    trial.resumes_exactly()
    (path,) = folder.glob("straight/*/result.json")
    check_result(path, gpu)


@pytest.mark.parametrize(
    ("method", "kind"), [(name, kind) for name in FROM_SCRATCH for kind in weak_kinds(name)]
)
def test_it_runs_and_resumes_exactly(method, kind, site, tmp_path, gpu):
    check_trial(cells_of(method), kind, site, tmp_path, gpu)


@pytest.mark.parametrize("method", sorted(DECLARED.keys() - FROM_SCRATCH))
def test_so_does_a_pretrained_method(method, site, tmp_path, gpu):
    content, typed = DECLARED[method], dict(FEW)
    encoder = {"encoder": str(save_encoder(tmp_path / "e")), "side": 8, "rounds": 1, "folds": 2}
    typed |= {f"method.{key}": x for key, x in (encoder | {"dims": 6}).items() if key in content}
    typed |= {f"method.probe.{key}": x for key, x in encoder.items() if "probe" in content}
    unet, network = str(save_generator(tmp_path / "g")), content.get("network", {})
    typed |= {f"method.{key}": unet for key in ("generator", "guide") if key in content}
    if "model" in network:
        typed["method.network.model"] = unet
    if "patch" in network:
        typed |= SMALL_DIT
    if network.get("_autoencoder_"):
        typed["autoencoder"] = str(save_autoencoder(tmp_path / "a"))
    cells = small_cells(CATALOGUE, method, typed, site)
    cells = {kind: replace(cell, extractor=PIXELS) for kind, cell in cells.items()}
    check_trial(cells, "noisy", site, tmp_path, gpu)


@pytest.mark.parametrize("method", ["delta", "delta_fast"])
def test_so_does_the_transformer_on_an_autoencoders_latents(method, site, tmp_path, gpu):
    typed = {"method.network": "dit", "autoencoder": str(save_autoencoder(tmp_path / "a"))}
    cells = small_cells(CATALOGUE, method, FEW | typed | SMALL_DIT, site)
    cells = {kind: replace(cell, extractor=PIXELS) for kind, cell in cells.items()}
    check_trial(cells, "noisy", site, tmp_path, gpu)


@pytest.mark.parametrize("method", FROM_SCRATCH)
def test_it_runs_compiled(method, site, gpu):
    cell = cells_of(method)[weak_kinds(method)[0]]
    result = check_result(run_cell(cell, replace(site, compile=True)), gpu)
    assert result["runtime"]["compile"]  # which a fallback would have turned off
