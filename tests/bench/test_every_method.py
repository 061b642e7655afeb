"""What every method in sweeps/method must pass, on each kind of label that it takes."""

import math
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import TESTS, cell_and_site, read_json
from toys import bars

from benchmark.datasets.image_set import Split
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.composer import Composer
from benchmark.runs.folder import RunFolder
from benchmark.tensor_files import load_tensors, tensors_sha256
from benchmark.training import run as runner
from benchmark.training.build import build_batches, build_labels, build_method
from benchmark.training.checkpoints import newest_first
from benchmark.training.run import run_cell
from delta_core import Step, train_step
from delta_core.stages import stage_batches

CATALOGUE = Catalogue(TESTS / "configs")
ANNOTATIONS = {"clean": "clean", "noisy": "sym40", "ambiguous": "random", "semi": "labels10"}
# A method gets those of these that it has keys for.
SMALL = {
    **{"resolution": 8, "steps": 20, "batch_size": 16},
    **{"method.network.width": 16, "method.network.dropout": 0.1},
    # So early, nothing would reach the published thresholds.
    **{"method.threshold": 0.3, "method.least_threshold": 1.3},
    **{"method.classifier.threshold": 0.3, "method.timesteps": 10, "method.last_beta": 0.4},
    **{"method.switch_share": 0.7},
    **{"evaluation.sampler_steps": 3, "evaluation.noise_levels": 2},
}


def cases():
    for method in [*Catalogue().names("method"), "two_optimisers"]:
        content = CATALOGUE.load("method", method)
        for kind in content["takes"]:
            yield pytest.param((method, ANNOTATIONS[kind], {}), id=f"{method}-{kind}")
        if "posterior" in content:
            case = (method, "sym40", {"method.posterior": "transition"})
            yield pytest.param(case, id=f"{method}-transition")


@pytest.fixture(scope="module", params=list(cases()))
def cell(request):
    method, annotation, overrides = request.param
    return Composer(CATALOGUE, "quick", None, SMALL | overrides).cell("bars", annotation, method, 0)


@pytest.fixture(scope="module")
def base_site(cache):
    return cell_and_site("annotation=clean", "method=edm", cache)[1]


@pytest.fixture
def site(base_site, tmp_path):
    return replace(base_site, results_dir=tmp_path / "results")


@pytest.fixture(scope="module")
def straight(cell, base_site, tmp_path_factory):
    """The result file of an undisturbed run."""
    return run_cell(cell, replace(base_site, results_dir=tmp_path_factory.mktemp("straight")))


def test_smoke(cell, straight):
    result = read_json(straight)
    assert result["metrics"]
    assert all(math.isfinite(value) for value in result["metrics"].values())
    assert result["labels_sha256"] == build_labels(cell, bars()).sha256()
    assert RunFolder(straight.parent.parent, cell).state() == "done"


def test_each_loss_term_has_a_gradient(cell):
    data = bars()
    labels = build_labels(cell, data)
    method = build_method(cell, labels, data.image_shape, torch.from_numpy(data.train.labels))
    assert method.takes == set(CATALOGUE.load("method", cell.method.name)["takes"])
    images, trained = torch.from_numpy(data.train.images), []
    for stage in method.earlier_stages().values():
        trained += check_gradients(stage.method.train(), stage_batches(stage, images, labels))
    trained += check_gradients(method.train(), build_batches(cell, images, labels, method))
    assert sorted(map(id, trained)) == sorted(id(p) for p in method.parameters() if p.requires_grad)


def check_gradients(method, batches):
    optimisers = method.optimisers()
    trained = [p for o in optimisers for group in o.param_groups for p in group["params"]]
    for index in range(11):  # past the warm-ups, and before PENCIL drops a term
        train_step(method, optimisers, batches.at(index), Step(index, 20))
    for name, term in method.losses(batches.at(11), Step(11, 20)).terms.items():
        gradients = torch.autograd.grad(term, trained, retain_graph=True, materialize_grads=True)
        assert 1e-6 < sum(gradient.norm() for gradient in gradients) < math.inf, name
    return trained


def test_7_steps_a_stop_and_13_more_equal_20(cell, site, straight):
    def whole_state(result_path):
        return tensors_sha256(load_tensors(newest_first(result_path.parent)[0])[0])

    def stop_at_7(stage, done, total):
        stops.append(stage)
        if done == 7:
            raise KeyboardInterrupt

    stops = []
    while "training" not in stops:  # once in each earlier stage too
        with pytest.raises(KeyboardInterrupt):
            run_cell(cell, replace(site, checkpoint_seconds=0), stop_at_7)
    assert len(stops) == 7 + 20 * len(read_json(straight).get("stage_seconds", ()))
    torch.manual_seed(123)
    progress = []
    resumed = run_cell(cell, site, lambda *event: progress.append(event))
    assert [done for stage, done, _ in progress if stage == "training"] == list(range(8, 21))
    assert whole_state(resumed) == whole_state(straight)
    assert read_json(resumed)["metrics"] == read_json(straight)["metrics"]


def test_scrambling_the_hidden_true_labels_changes_no_weight(cell, site, straight, monkeypatch):
    honest = read_json(straight)
    data, rng = bars(), np.random.default_rng(1)
    weak = build_labels(cell, data)
    train, test = (Split(s.images, rng.permutation(s.labels)) for s in (data.train, data.test))
    monkeypatch.setattr(runner, "build_labels", lambda *_: weak)
    monkeypatch.setattr(
        runner, "build_data", Mock(return_value=replace(data, train=train, test=test))
    )
    scrambled = read_json(run_cell(cell, site))
    is_oracle = cell.method.shown.get("told") == "which labels are right"
    assert (scrambled["weights_sha256"] != honest["weights_sha256"]) == is_oracle
    runner.build_data.assert_called_once()
    if len(honest["metrics"]) > 1:  # a classifier that always names one class scores the same
        assert scrambled["metrics"] != honest["metrics"]
