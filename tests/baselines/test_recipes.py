"""The classifiers' networks, optimisers and budgets, as the profiles give them."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import cell_and_site, grid_plan
from tiny_classifiers import make, steps_of, weak_labels
from toys import NoBlockingCopies

from baselines import WideResNet
from baselines.ambiguous.pico import PiCO
from baselines.classifier import fresh_copy, store
from baselines.noisy.ce import CE
from baselines.noisy.coteaching import CoTeaching
from baselines.optimisation import momentum_within_run
from benchmark.config.yaml_files import PACKAGED_DIR, _warn_once
from benchmark.errors import UserError
from benchmark.reporting.layout import joint_caption
from benchmark.reporting.results import Run
from benchmark.reporting.table import build_tables
from benchmark.reporting.table_files import GridTable
from benchmark.training.build import build_batches, build_method
from delta_core import Step, train_step

TINY_WRN = ["method.network.depth=10", "method.network.widen=1"]
KINDS = {"sym40": "noisy", "asym40": "noisy", "random": "ambiguous", "labels1": "semi"}
PAPER = grid_plan(
    "+grid=controls", "profile=paper", f"annotations=[{','.join(KINDS)}]", *TINY_WRN
).cells


def paper_method(name, annotation):
    (cell,) = [c for c in PAPER if c.title == f"cifar10 {annotation} {name} seed=0"]
    return cell, build_method(cell, weak_labels(KINDS[annotation]), (3, 8, 8))


@pytest.mark.parametrize(
    ("channels", "classes", "depth", "widen", "parameters"),
    [
        (3, 10, 40, 10, 55_841_754),
        (1, 10, 40, 10, 55_841_466),
        (3, 100, 40, 10, 55_899_444),
        (3, 10, 28, 2, 1_467_610),
    ],
)
def test_wide_resnets_sizes(channels, classes, depth, widen, parameters):
    with torch.device("meta"):
        network = WideResNet((channels, 28, 28), classes, depth, widen)
        assert network(torch.zeros(2, channels, 28, 28)).shape == (2, classes)
    assert sum(weights.numel() for weights in network.parameters()) == parameters


def test_a_fresh_copy_has_the_networks_own_initialisation():
    network = WideResNet((3, 8, 8), 10, 10, 2)
    ours, other = (x.body[3].residual[2].weight for x in (network, fresh_copy(network)))
    assert not torch.equal(ours, other)
    assert other.std().item() == pytest.approx(math.sqrt(2 / (9 * 128)), rel=0.02)


# Epochs of CIFAR-10, the batch, the optimiser, its weight decay, and the rate in some epochs.
PUBLISHED = {
    ("ce", "sym40"): (200, 128, "SGD", 1e-4, {0: 0.1, 99: 0.1, 100: 0.01, 150: 0.001}),
    ("mixup", "sym40"): (200, 128, "SGD", 1e-4, {99: 0.1, 100: 0.01, 199: 0.001}),
    ("coteaching", "sym40"): (200, 128, "Adam", 0, {79: 1e-3, 140: 5e-4}),
    ("elr", "sym40"): (150, 128, "SGD", 1e-3, {0: 0.02, 5: 0.0105, 10: 0.02, 145: 0.0105}),
    ("elr", "asym40"): (120, 128, "SGD", 1e-3, {39: 0.02, 40: 2e-4, 80: 2e-6}),
    ("pencil", "sym40"): (320, 128, "SGD", 1e-4, {199: 0.06, 200: 0.2, 240: 0.02, 280: 0.002}),
    ("proden", "random"): (500, 256, "SGD", 1e-3, {0: 0.05, 499: 0.05}),
    ("idgp", "random"): (506, 256, "SGD", 1e-4, {0: 0.05, 505: 0.05}),
    ("pico", "random"): (800, 256, "SGD", 1e-3, {0: 0.01, 400: 0.005005}),
    ("crdpll", "random"): (200, 64, "SGD", 1e-4, {99: 0.1, 100: 0.01, 150: 0.001}),
    ("dirk", "random"): (500, 64, "SGD", 1e-3, {0: 0.01, 250: 0.005005}),
}


@pytest.mark.parametrize(("name", "annotation"), PUBLISHED)
def test_paper_has_the_published_optimiser_and_schedule(name, annotation):
    epochs, batch_size, kind, decay, rates = PUBLISHED[name, annotation]
    cell, method = paper_method(name, annotation)
    steps, optimiser = cell.training.steps, method.optimisers()[0]
    assert (cell.training.batch_size, round(steps * batch_size / 50_000)) == (batch_size, epochs)
    assert (type(optimiser).__name__, optimiser.defaults["weight_decay"]) == (kind, decay)
    for epoch, rate in rates.items():
        step = Step(math.ceil(epoch / epochs * steps) + 1, steps)
        assert method.learning_rates(step)[0] == pytest.approx(rate, rel=0.01)


def test_the_semi_supervised_recipe():
    cell, method = paper_method("flexmatch", "labels1")
    batch = build_batches(cell, torch.zeros(24, 3, 8, 8), weak_labels("semi"), method).at(0)
    assert (cell.training.steps, batch.reserved, len(batch.images)) == (2**20, 64, 64 + 448)
    (optimiser,) = method.optimisers()
    decays = {(x.ndim > 1, g["weight_decay"]) for g in optimiser.param_groups for x in g["params"]}
    assert (optimiser.defaults["nesterov"], decays) == (True, {(True, 5e-4), (False, 0)})
    assert method.learning_rates(Step(2**20 - 1, 2**20))[0] == pytest.approx(0.03 * 0.195, rel=1e-3)
    assert [momentum_within_run(0.999, Step(0, n)) for n in (2**20, 2000, 5)] == [0.999, 0.99, 0]


def test_coteachings_adam_loses_its_momentum_when_the_rate_starts_to_fall():
    labels = weak_labels("noisy")
    method = make(CoTeaching, labels, noise_rate=0.4, optimiser="adam", lr_milestones=[0.4])
    optimisers, betas = method.optimisers(), []
    for batch, step, _ in steps_of(method, labels, 5):
        train_step(method, optimisers, batch, step)
        betas.append({optimiser.param_groups[0]["betas"][0] for optimiser in optimisers})
    assert betas == [{0.9}] * 2 + [{0.1}] * 3


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        (["annotation=sym40"], 0.4),
        (["annotation=asym40"], 0.16),  # four of the ten classes flip
        (["annotation=asym40", "dataset=cifar10", "annotation.rate=0.2"], 0.1),
        (["annotation=asym40", "dataset.flips=[[0,1]]"], 0.04),
        (["annotation=asym40", "method.noise_rate=0.4"], 0.4),
        (["annotation=real", "dataset=cifar10n"], None),
    ],
)
def test_coteaching_is_told_the_share_of_labels_that_are_wrong(settings, share):
    cell, _ = cell_and_site("method=coteaching", *settings)
    assert cell.method.arguments["noise_rate"] == share


def test_table_3_has_the_papers_84_cells_and_its_network():
    cells = grid_plan("+grid=table3", "profile=paper").cells
    classifiers = [cell for cell in cells if cell.method.target.startswith("baselines.")]
    assert (len(cells), len(classifiers)) == (84, 60)
    networks = [cell.method.arguments["network"] for cell in classifiers]
    assert {(network["depth"], network["widen"]) for network in networks} == {(40, 10)}
    steps = {c.dataset.name: c.training.steps for c in classifiers if c.method.name == "ce"}
    assert steps == {"cifar10": 200 * 50_000 / 128, "fashion_mnist": 200 * 60_000 / 128}


@pytest.mark.parametrize("profile", ["quick", "small"])
def test_the_smaller_profiles_give_all_classifiers_one_budget_and_optimiser(profile):
    cells = grid_plan("+grid=controls", f"profile={profile}", "dataset=fashion_mini").cells
    keys = ("network", "optimiser", "lr", "weight_decay", "lr_schedule")
    assert len({str([c.training, *map(c.method.arguments.get, keys)]) for c in cells}) == 1


def test_a_users_own_profile_wins_over_recipes_only_where_it_speaks(tmp_path):
    (tmp_path / "profile").mkdir()
    text = "defaults: [paper, _self_]\nsteps: 50\nfamilies: {diffusion: {lr: 0.5}}\n"
    (tmp_path / "profile/mine.yaml").write_text(text)
    argv = ["profile=mine", "dataset=cifar10", "annotation=sym40", "method=elr"]
    cell, _ = cell_and_site("--config-dir", str(tmp_path), *argv)
    assert (cell.training.steps, cell.training.batch_size) == (50, 128)
    assert cell.method.arguments["lr"] == 0.02


def test_a_built_in_recipe_goes_with_the_class_and_not_with_the_files_name(tmp_path):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text("defaults: [proden, _self_]\nlabel: Mine\n")
    (tmp_path / "method/elr.yaml").write_text("defaults: [naive, _self_]\n")

    def budget(method):
        argv = ["profile=paper", "dataset=cifar10", "annotation=clean", f"method={method}"]
        cell, _ = cell_and_site("--config-dir", str(tmp_path), *argv)
        return cell.training, cell.method.arguments["lr"]

    assert budget("mine") == budget("proden") != budget("naive") == budget("elr")


def test_coteaching_still_runs_on_a_dataset_of_unknown_size(tmp_path, caplog):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/mine.yaml").write_text("_target_: my.load\nflips: [[0, 1]]\n")
    _warn_once.cache_clear()
    argv = ["dataset=mine", "annotation=asym40", "method=coteaching"]
    cell, _ = cell_and_site("--config-dir", str(tmp_path), *argv)
    assert cell.method.arguments["noise_rate"] == 0.4
    assert caplog.text.count("no `classes` under `_size_`") == 1


def test_the_last_of_an_images_rows_is_stored():
    buffer = torch.zeros(3)
    store(buffer, torch.tensor([2, 0, 2, 2]), torch.tensor([1.0, 2.0, 3.0, 4.0]))
    assert buffer.tolist() == [2, 0, 4]


def test_a_profile_that_lacks_a_family_is_named(tmp_path):
    (tmp_path / "profile").mkdir()
    text = (PACKAGED_DIR / "profile/quick.yaml").read_text().partition("  wide_resnet:")[0]
    (tmp_path / "profile/old.yaml").write_text(text)
    with pytest.raises(UserError, match="unknown method family in profile old: 'wide_resnet'"):
        grid_plan("--config-dir", str(tmp_path), "+grid=noisy", "profile=old")


def tables_of(*plans):
    cells = [cell for argv in plans for cell in grid_plan(*argv).cells]
    found = {"metrics": {"accuracy": 50.0}, "protocol": {"accuracy_images": 9, "split": "test"}}
    runs = [Run(c.settings(), c.overrides, c.display(), **found) for c in cells]
    return build_tables(runs, "Table 3", ["accuracy"])


def test_methods_with_their_own_budgets_share_a_table_that_says_so():
    (table,) = tables_of(["+grid=table3", "profile=paper", "datasets=[cifar10]"])
    noisy = ["Vanilla", "DELTA", "CE", "Mixup", "Co-teaching*", "ELR", "PENCIL"]
    assert [[row.label for row in rows] for rows in table.groups.values()][:2] == [noisy] * 2
    assert "32x32 images, 200,000 steps of 64. With their own budgets: " in joint_caption([table])
    assert "CE, Co-teaching*, Mixup 78,125 steps of 128" in joint_caption([table])
    assert "Classifiers are WRN-40-10." in joint_caption([table])
    assert "Co-teaching* is given the share of wrong labels." in joint_caption([table])
    lines = GridTable("mine", "Mine").for_a_paper([table])["_tabular.tex"].splitlines()
    assert sum(line.startswith("Accuracy") for line in lines) == 3
    assert {line.count("&") for line in lines if "&" in line} == {7}


def test_another_budget_or_recipe_is_never_shown_as_the_same():
    elr = ["+grid=noisy", "profile=paper", "datasets=[cifar10]", "methods=[elr,delta]"]
    assert len(tables_of(elr, [*elr, "steps=100"])) == 2
    (table,) = tables_of(elr)
    edited = table.rows[1].runs[0]
    runs = [edited, replace(edited, settings=edited.settings | {"steps": 7})]
    labels = [row.label for row in next(iter(build_tables(runs, "")[0].groups.values()))]
    assert labels == ["ELR [steps=58594]", "ELR [steps=7]"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["method=ce", "method.network.depth=12"], "depth must be one of"),
        (["method=ce", "method.view=flip"], "view must be plain or crop"),
        (["method=ce", "method.lr_milestones=[100,150]"], "shares of the run"),
        (["method=ce", "method.lr_schedule=steps", "method.lr_milestones=[0.5]"], "lr_factor=0"),
        (["method=coteaching", "method.noise_rate=40"], "a share such as 0.4"),
        (["method=pencil", "method.finetune_share=0.9"], "finetune_share must be between"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    cell, _ = cell_and_site("annotation=sym40", *settings)
    with pytest.raises(UserError, match=message):
        build_method(cell, weak_labels("noisy"), (1, 8, 8))


def test_a_network_without_features_is_explained():
    with pytest.raises(ValueError, match="Identity lacks them"):
        make(PiCO, weak_labels("ambiguous"), torch.nn.Identity())


def test_a_prediction_depends_on_its_image_alone_and_changes_nothing():
    method, images = (
        make(CE, weak_labels("noisy"), WideResNet((1, 8, 8), 4, 10, 1)),
        torch.rand(5, 1, 8, 8),
    )
    before = {name: x.clone() for name, x in method.state_dict().items()}
    torch.testing.assert_close(method.predict(images)[:2], method.predict(images[:2]))
    torch.testing.assert_close(method.state_dict(), before)
    assert method.network.training


ONE_EACH = [c for c in PAPER if c.dataset.name == "cifar10" and c.annotation.name != "asym40"]


def paper_step(cell, device):
    cell = replace(cell, training=replace(cell.training, batch_size=16))
    labels = weak_labels(KINDS[cell.annotation.name])
    method = build_method(cell, labels, (3, 8, 8)).to(device)
    batches = build_batches(cell, torch.rand(24, 3, 8, 8), labels, method)
    batches.images, batches.labels = batches.images.to(device), batches.labels.to(device)
    # Fused Adam has no kernel on the meta device.
    optimisers = [torch.optim.SGD(one.param_groups[0]["params"]) for one in method.optimisers()]
    return method, optimisers, batches.at(5), Step(5, 10)


@pytest.mark.parametrize("cell", ONE_EACH, ids=lambda cell: cell.method.name)
def test_a_step_reads_no_value_back_from_its_device(cell):
    """Tensors on the meta device have no values to read, and do not mix with the CPU's."""
    arguments = paper_step(cell, "meta")
    with NoBlockingCopies():
        terms = train_step(*arguments, check_finite=False).terms
    assert {term.device.type for term in terms.values()} == {"meta"}


@pytest.mark.parametrize("cell", ONE_EACH, ids=lambda cell: cell.method.name)
def test_losses_and_notes_stay_in_float32_under_mixed_precision(cell):
    losses = train_step(*paper_step(cell, "cpu"), autocast=torch.bfloat16)
    values = [*losses.terms.values(), *losses.notes.values()]
    assert {x.dtype for x in values if x.is_floating_point()} == {torch.float32}
