import shutil
from collections import Counter
from dataclasses import asdict
from itertools import product
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from helpers import CONFIGS, TESTS, cell_and_site, grid_plan
from hypothesis import given
from hypothesis import strategies as st

from benchmark.config.arguments import parse_setting
from benchmark.config.cell import settings_id, stage_cells
from benchmark.config.library_defaults import with_defaults
from benchmark.config.yaml_files import PACKAGED_DIR, Catalogue
from benchmark.errors import UserError

CELL = ("annotation=sym40", "method=delta")


def ids(*settings):
    cell, _ = cell_and_site(*CELL, *settings)
    return cell.training_id, cell.evaluation_id


def triples(plan):
    return [(c.dataset.name, c.annotation.name, c.method.name) for c in plan.cells]


def written_in(grid):
    """The grid's pairs of annotation and method in profile quick, read from its files."""
    content = Catalogue().load("grid", grid)
    blocks = [x for x in content.get("blocks", []) if "quick" in x.get("profiles", ["quick"])]
    pairs = {pair for x in blocks for pair in product(x["annotations"], x["methods"])}
    return pairs.union(*map(written_in, content.get("include", [])))


@pytest.mark.parametrize("grid", [name for name in Catalogue().names("grid") if name != "own"])
def test_a_grid_plans_what_its_file_lists_and_nothing_twice(grid):
    cells = grid_plan(f"+grid={grid}").cells
    assert {(x.annotation.name, x.method.name) for x in cells} == written_in(grid) != set()
    assert len({cell.evaluation_id for cell in cells}) == len(cells)


def test_grids_share_cells():
    whole = grid_plan("+grid=all")
    everything = {cell.title: cell.evaluation_id for cell in whole.cells}
    assert len(everything) == 66
    assert ids()[1] in everything.values()
    for grid in ["noisy", "ambiguous", "semi", "figure5", *(f"table{n}" for n in range(1, 5))]:
        shared = [cell for cell in grid_plan(f"+grid={grid}").cells if cell.title in everything]
        assert {cell.evaluation_id == everything[cell.title] for cell in shared} == {True}, grid
    assert whole.optional_datasets == {"cifar10n", "plcifar10", "cifar100n"}
    assert not grid_plan("+grid=table4").optional_datasets


def test_the_paper_profile_is_appendix_c():
    cells = grid_plan("+grid=all", "profile=paper", "methods=[edm,vanilla,delta]").cells
    budgets = {(c.dataset.name, c.training.resolution, c.training.batch_size) for c in cells}
    cifars = {(name, 32, 64) for name in ("cifar10", "cifar10n", "plcifar10", "cifar100n")}
    assert budgets == {("fashion_mnist", 28, 128), ("imagenette", 64, 16), *cifars}
    for cell in cells:
        method, evaluation = cell.method.arguments, cell.evaluation
        assert (cell.training.steps, method["lr"], method["lr_decay_share"]) == (200_000, 1e-3, 0)
        assert (cell.extractor.name, evaluation.interval_length) == ("inception", 6.4)
        assert len(method["network"]["multipliers"]) == 3 + (cell.dataset.name == "imagenette")
        assert method.get("top_k") == (10 if cell.dataset.name == "cifar100n" else None)
        assert cell.overrides == {}
    assert Counter(c.dataset.name for c in cells)["imagenette"] == 13


def test_the_command_line_wins_over_a_profiles_adjustment():
    cell, _ = cell_and_site(*CELL, "profile=small", "dataset=imagenette", "batch_size=64")
    assert (cell.training.batch_size, cell.overrides) == (64, {"batch_size": 64})
    assert cell.method.arguments["network"]["width"] == 32


def test_a_users_own_files_win_over_the_built_in_adjustments(tmp_path):
    for name, text in {
        "profile/mine": "defaults: [paper, _self_]\nbatch_size: 8\n",
        "method/mine": "defaults: [delta, _self_]\nnetwork: {multipliers: [1, 1]}\n",
        "dataset/cifar100": "_target_: toys.bars\n",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    own = ["--config-dir", str(tmp_path), "annotation=sym40"]
    cell, _ = cell_and_site(*own, "profile=mine", "method=mine", "dataset=imagenette")
    assert (cell.training.batch_size, cell.training.resolution) == (8, 64)
    assert cell.method.arguments["network"]["multipliers"] == [1, 1]
    assert cell_and_site(*own, *CELL, "dataset=cifar100")[0].method.arguments["top_k"] is None


@pytest.mark.parametrize("base", ["delta", "vanilla", "delta_fast"])
def test_a_users_subclass_is_compared_at_the_same_settings_as_its_base(tmp_path, base):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text(f"defaults: [{base}, _self_]\n_target_: toys.Paced")
    argv = ["--config-dir", str(tmp_path), "annotation=sym40"]
    mine, theirs = (cell_and_site(*argv, f"method={name}")[0] for name in ("mine", base))
    assert mine.method.arguments == theirs.method.arguments
    assert mine.method.arguments["network"]["width"] == 160  # from the profile's recipe


def test_table_1_reviews_fewer_labels_unless_told_and_keeps_its_ids():
    usual, told = grid_plan("+grid=table1"), grid_plan("+grid=table1", "review_images=null")
    assert (usual.site.review_images, told.site.review_images) == (2000, None)
    assert usual.cells == told.cells
    assert grid_plan("+grid=demo").site.review_images is None


def test_a_mistyped_adjustment_is_found(tmp_path):
    (tmp_path / "profile").mkdir()
    text = "defaults: [quick, _self_]\nadjustments: [{set: {stepz: 1}}]\n"
    (tmp_path / "profile/mine.yaml").write_text(text)
    with pytest.raises(UserError, match="Did you mean steps"):
        cell_and_site("--config-dir", str(tmp_path), *CELL, "profile=mine")


def test_the_papers_names_have_one_set_of_constants_in_every_profile():
    for profile, method in product(("quick", "latent", "small", "paper"), ("delta", "vanilla")):
        argv = ["dataset=cifar10", "annotation=sym40", f"method={method}", f"profile={profile}"]
        given = cell_and_site(*argv)[0].method.arguments
        wanted = {"elr_strength": 3, "elr_warmup_share": 0, "kappa": 400, "cls_weight": 0.075}
        assert {key: given[key] for key in wanted} == wanted
        assert given.get("elr_weights", "target") == "target"


def test_a_recipe_for_a_family_reaches_its_methods_but_not_their_helpers():
    cell, _ = cell_and_site("annotation=sym40", "method=two_stage")
    helper, _ = cell_and_site("annotation=sym40", "method=elr")
    assert (cell.training.steps, helper.training.steps) == (1200, 2000)
    assert stage_cells(cell)["classifier"].training_id == helper.training_id


def test_ids_follow_the_science_and_nothing_else():
    training, evaluation = base = ids()
    machine = ["results_dir=x", "data_dir=y", "device=cpu", "threads=2", "precision=float32"]
    assert ids(*machine, "steps=12e2", "method.kappa=400", "dataset.val_per_class=5") == base
    for setting in ["seed=1", "steps=9", "annotation.rate=0.2", "method.network.width=8"]:
        assert ids(setting)[0] != training
    assert ids("split=val")[0] not in (training, ids("split=val", "dataset.val_per_class=5")[0])
    for setting in ["evaluation.k=5", "extractor=pixels"]:
        assert ids(*CONFIGS, setting)[0] == training
        assert ids(*CONFIGS, setting)[1] != evaluation
    assert settings_id({"a": 1, "b": {"added_later": None}}) == settings_id({"b": {}, "a": 1.0})


@pytest.mark.parametrize("method", ["delta", "delta_fast", "vanilla", "naive"])
def test_the_library_runs_the_method_that_the_command_does(method):
    cell, _ = cell_and_site("annotation=sym40", f"method={method}")
    settings = resolve_name(cell.method.target).Settings
    assert (
        settings(**{k: x for k, x in cell.method.arguments.items() if k != "network"}) == settings()
    )


def test_a_default_is_written_in_its_class_alone():
    both = {}
    for path in [*PACKAGED_DIR.glob("method/*.yaml"), *PACKAGED_DIR.glob("stage/*.yaml")]:
        written, content = (
            yaml.safe_load(path.read_text()),
            Catalogue().load(path.parent.name, path.stem),
        )
        library = asdict(resolve_name(content["_target_"]).Settings())
        assert all(str(written[key]).startswith("${") for key in written.keys() & library), path
        shared = [key for key in content if key in library and "${" not in str(content[key])]
        both |= {(path.stem, key): (content[key], library[key]) for key in shared}
    assert {("delta", "kappa"), ("elr", "strength")} <= both.keys()
    assert not {name: pair for name, pair in both.items() if pair[0] != pair[1]}


@pytest.mark.parametrize("key", ["_cost_", "_report_", "position", "remarks"])
def test_a_declaration_outside_its_block_is_shown_its_place(tmp_path, key):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text(f"defaults: [delta, _self_]\n{key}: {{}}\n")
    with pytest.raises(UserError, match=f"belongs under `_declares_:`, as `{key.strip('_')}`"):
        cell_and_site("--config-dir", str(tmp_path), "annotation=sym40", "method=mine")


def test_a_reference_to_no_default_is_named():
    with pytest.raises(UserError, match="no built-in DeltaSettings has that default"):
        with_defaults({"kapa": "${default:DeltaSettings}"})


def test_an_override_reaches_the_cells_that_have_the_key():
    plan = grid_plan(
        "+grid=table1",
        "method.cls_weight=1",
        "annotations=[random,clean]",
        "profile=small",
        "dataset=cifar10",
    )
    overrides = {cell.method.name: cell.overrides for cell in plan.cells}
    changed = {"method.cls_weight": 1.0}
    assert overrides == {"naive": {}, "vanilla": changed, "delta": changed, "edm": {}}
    assert [cell.method.arguments.get("cls_weight") for cell in plan.cells] == [None, 1, 1, None]


def test_overrides_are_what_changed_in_the_cells_id():
    def overrides(*settings):
        return cell_and_site(*CELL, *settings)[0].overrides

    flips, held = "dataset.flips=[[0,1]]", "dataset.val_per_class=5"
    assert overrides(flips, held, "method.kappa=400") == {}
    assert overrides(flips, "annotation=asym40") == {"annotation.flips": [[0, 1]]}
    assert overrides(held, "split=val") == {"dataset.val_per_class": 5, "split": "val"}
    assert overrides("evaluation.samples_per_class=1e3") == {"evaluation.samples_per_class": 1000}


def test_a_tilde_that_is_no_home_stays_in_the_path():
    assert grid_plan("+grid=demo", "results_dir=~results").site.results_dir == Path("~results")


@pytest.mark.parametrize("line", ["position: last", "remarks: text"])
def test_a_bad_declaration_is_found_when_planning(tmp_path, line):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text(f"_target_: a\nversion: 1\ntakes: noisy\n{line}\n")
    with pytest.raises(UserError, match="in method/mine"):
        cell_and_site("--config-dir", str(tmp_path), "annotation=sym40", "method=mine")


def test_filters_seeds_and_joining_methods():
    plan = grid_plan("+grid=table1", "methods=delta", "annotations=[sym40]", "seeds=0,2,2")
    assert [cell.seed for cell in plan.cells] == [0, 2]
    assert set(triples(plan)) == {("fashion_mini", "sym40", "delta")}
    assert triples(grid_plan("+grid=demo", "methods=[delta,naive]", "dataset=fashion_mnist")) == [
        ("fashion_mnist", "random", "delta"),
        ("fashion_mnist", "random", "naive"),
    ]


def test_a_users_own_grid_and_site_in_an_awkward_folder(tmp_path):
    folder = shutil.copytree(TESTS / "configs", tmp_path / "données, l'été (1)")
    plan = grid_plan("--config-dir", str(folder), "+grid=pair", "site=lab", "workers=1")
    assert triples(plan) == [("bars", "random", "vanilla"), ("bars", "random", "delta")]
    site = plan.site
    assert (site.threads, site.workers, site.results_dir) == (3, 1, Path("lab results"))


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("", r"add \+grid=NAME"),
        ("+grid=ambigous", "unknown grid 'ambigous'. Did you mean ambiguous"),
        ("+grid=demo methods=[detla]", "unknown method 'detla'"),
        ("+grid=demo methods=[edm]", "edm takes clean labels only"),
        ("+grid=demo annotations=[sym40]", "only filters"),
        ("+grid=demo datasets=[mnist]", "Choose from: fashion_mini"),
        ("+grid=demo datasets=[fashion_mnist]", "write dataset=fashion_mnist"),
        ("+grid=demo elr_strength=1", "Did you mean method.elr_strength"),
        ("+grid=demo methods=[]", "nothing to run"),
        ("+grid=demo method.cls_wieght=1", "Did you mean method.cls_weight"),
        ("+grid=table1 methods=[edm] method.cls_weight=1", "unknown setting for these cells"),
        ("+grid=demo method.family=x", "unknown setting"),
        ("+grid=demo seed=1", "Did you mean seeds"),
        ("+grid=real stepz=1", "unknown setting"),
        ("+grid=demo seeds=[0, 1]", "without spaces"),
        ("+grid=demo seeds=[-1]", "at least 0"),
        ("+grid=demo steps=0", "at least 1"),
        ("+grid=demo steps=1.5", "whole number"),
        ("+grid=demo method.lr=fast", "must be a number"),
        ("+grid=demo method.lr=nan", "must be a number"),
        ("+grid=demo dry_run=yes", "true or false"),
        ("+grid=demo split=train", "test, val"),
        ("+grid=demo device=gpu", "auto, cpu, cuda"),
        ("+grid=demo mirror=/a/folder", "http or https address"),
        ("+grid=demo checkpoint_seconds=often", "must be a number"),
        ("+grid=demo micro_batch=0", "at least 1"),
        ("+grid=demo evaluation.judge=big", "convolutional, linear"),
        ("+grid=demo dataset=cifar10n", "Write annotation=real"),
        ("+grid=real methods=[edm]", "gives noisy ones"),
        ("+grid=demo profile=huge", "unknown profile"),
        ("+grid=demo --config-dir nowhere", "not a folder"),
    ],
)
def test_a_mistake_gets_a_short_message(argv, message):
    with pytest.raises(UserError, match=message) as caught:
        grid_plan(*argv.split())
    assert str(caught.value).count("\n") <= 1


BLOCK = "blocks:\n- {datasets: [fashion_mini], annotations: [random], methods: [delta]}\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mine", b"blocks: [", "cannot read"),
        ("mine", b"", "no `blocks`"),
        ("mine", b"- a\n", "key: value"),
        ("mine", b"include: [mine]", "includes itself"),
        ("mine", BLOCK.replace("methods", "method").encode(), "Did you mean methods"),
        ("mine", BLOCK.replace("_mini", "_mnsit").encode(), "Did you mean fashion_mnist"),
        ("mine", BLOCK.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_config_file_is_explained(tmp_path, name, content, message):
    (tmp_path / "grid").mkdir()
    (tmp_path / "grid" / f"{name}.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        grid_plan("--config-dir", str(tmp_path), f"+grid={name}")


def test_a_users_file_keeps_its_name_when_a_built_in_one_arrives(tmp_path, caplog):
    folder = shutil.copytree(TESTS / "configs", tmp_path / "lab")
    shutil.copy(folder / "dataset/bars.yaml", folder / "dataset/cifar10.yaml")
    argv = ["--config-dir", str(folder), "+grid=table2", "dataset=cifar10"]
    assert {cell.dataset.target for cell in grid_plan(*argv).cells} == {"toys.bars"}
    assert caplog.text.count("takes the place of the built-in dataset") == 1
    shutil.copy(folder / "site/lab.yaml", folder / "site/local.yaml")
    with pytest.raises(UserError, match="name of a built-in site"):
        grid_plan(*argv)


def test_a_config_file_saved_on_windows(tmp_path):
    (tmp_path / "grid").mkdir()
    (tmp_path / "grid/mine.yaml").write_bytes(BLOCK.replace("\n", "\r\n").encode("utf-8-sig"))
    plan = grid_plan("--config-dir", str(tmp_path), "+grid=mine")
    assert triples(plan) == [("fashion_mini", "random", "delta")]


@given(st.text(min_size=1).filter(lambda text: text[0] not in "'\""))
def test_a_path_is_taken_as_typed(path):
    assert parse_setting(f"results_dir={path}") == ("results_dir", path, False)


@given(st.integers() | st.floats(allow_nan=False) | st.lists(st.integers()))
def test_numbers_and_lists_round_trip(value):
    assert parse_setting(f"+a.b={value}") == ("a.b", value, False)


@given(st.text("ab1.,=[](){}'\"$:\\ é-", max_size=12))
def test_any_argument_is_read_or_refused_clearly(text):
    try:
        key = parse_setting(f"key={text}")[0]
    except UserError as error:
        key = "key" if "cannot read" in str(error) else None
    assert key == "key"
