"""Networks by name, a user's or a pretrained one, and taking a trained model away."""

import multiprocessing
import sys

import forked
import numpy as np
import pytest
import torch
from helpers import TESTS, cell_and_site, read_json
from PIL import Image
from stranger import draw_without_our_packages
from tiny_models import save_generator
from torchvision.datasets import ImageFolder

from benchmark import check, export, sample
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.models.exporting.sources import copied_sources
from benchmark.training.build import build_method
from delta_core import load_model
from delta_core.diffusion.denoiser import every_class

pytestmark = pytest.mark.usefixtures("no_label_review")

NETWORK = """
from torch import nn

from delta_core import MLP, Delta
from delta_core.networks.dropout import shared_dropout as drop
from own_gain import (  # é
    GAIN,
)


class Mine(Delta): ...


class Derived(MLP):
    def __init__(self, shape, classes, **settings):
        super().__init__(shape, classes, **settings)


class Net(nn.Module):
    def __init__(self, shape, classes, width=12, fault=None, **others):
        super().__init__()
        assert not others
        self.fault, self.of_class = fault, nn.Linear(classes, width)
        self.first, self.last = nn.Linear(64, width), nn.Linear(width, 64)

    def forward(self, x, c_noise, conditions):
        h = self.first(x.flatten(1))[:, None] + self.of_class(conditions * (self.fault != "blind"))
        h = nn.functional.dropout(h) if self.fault == "masks" else drop(h, 0.1, self.training)
        h = self.last(GAIN * h.relu())
        return h.unflatten(2, (64,) if self.fault == "flat" else x.shape[1:])
"""
METHOD = "takes: [clean]\nfamily: diffusion\n_target_: delta_core.EDM\nversion: 1\n"
CLEAN = "annotation=clean"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    files = {
        "network/own_net.py": NETWORK,
        "network/own_gain.py": "GAIN = 1",
        "network/own.yaml": "_target_: own_net.Net\nfault: null\n",
        "method/inline.yaml": METHOD + "network: {_target_: own_net.Net}\n",
        "method/derived.yaml": METHOD + "network: {_target_: own_net.Derived}\n",
        "dataset/bars.yaml": (TESTS / "configs/dataset/bars.yaml").read_text(),
    }
    for name, text in files.items():
        (tmp_path / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lab" / name).write_text(text)
    yield ["--config-dir", str(tmp_path / "lab")]
    for name in ("own_net", "own_gain"):
        sys.modules.pop(name, None)


@pytest.fixture
def planned(lab, tmp_path, cache):
    small = ["dataset=bars", "annotation=random", "resolution=8", "steps=8", "batch_size=8"]
    small += ["evaluation.sampler_steps=3", "evaluation.noise_levels=1", "extractor=none"]
    return lambda *more: cell_and_site(*lab, *small, f"results_dir={tmp_path}/r", cache, *more)


def pretrained(folder):
    return ["method.network=pretrained", f"method.network.model={folder}"]


def test_a_users_network_gets_only_its_own_settings(planned):
    def network(*settings):
        return planned(*settings)[0].method.arguments["network"]

    assert network("method=inline", CLEAN) == {"_target_": "own_net.Net"}
    assert network("method=delta_fast", "method.network=own").keys() == {"_target_", "fault"}
    assert network("method=derived", CLEAN) == {"_target_": "own_net.Derived"}


@pytest.mark.parametrize(
    ("fault", "said"),
    [("null", "All passed"), ("flat", "must return"), ("masks", "dropout"), ("blind", "depend")],
)
def test_check_finds_a_networks_faults(lab, cache, capsys, fault, said):
    argv = [*lab, cache, "method.network=own", f"method.network.fault={fault}", "method=inline"]
    assert check.main([*argv, "steps=10", "evaluation.samples_per_class=4"]) == (fault != "null")
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("predicts", ["epsilon", "v_prediction"])
@pytest.mark.parametrize("method", ["delta", "delta_fast"])
def test_step_0_is_the_pretrained_model(planned, tmp_path, method, predicts):
    from diffusers import DDPMPipeline

    folder = save_generator(tmp_path / "ddpm", prediction_type=predicts)
    cell, site = planned(f"method={method}", *pretrained(folder))
    labels = build_labels(cell, build_data(cell, site.data_dir))
    built, theirs = (
        build_method(cell, labels, (1, 8, 8), site=site),
        DDPMPipeline.from_pretrained(folder),
    )
    assert built.one_pass == (method == "delta_fast")
    theirs.scheduler.register_to_config(clip_sample=False)
    for t in (1, 100, 500):
        x, kept = torch.randn(2, 1, 8, 8), theirs.scheduler.alphas_cumprod[t]
        expected = theirs.scheduler.step(theirs.unet(x, t).sample, t, x).pred_original_sample
        sigma = ((1 - kept) / kept).sqrt().expand(2)
        for denoised in built.denoiser(x / kept.sqrt(), sigma, every_class(x, 4)).unbind(1):
            torch.testing.assert_close(denoised, expected, atol=1e-4, rtol=0)


def test_a_pretrained_model_must_fit_the_images(planned, tmp_path):
    with pytest.raises(UserError, match="multiple of 2"):
        run_cell(*planned("method=naive", "resolution=7", *pretrained(save_generator(tmp_path))))


def test_exports_draw_what_sample_draws_without_this_package(planned, lab, tmp_path, cache):
    unet = ["profile=small", "method.network.width=8", "method.augment=0.1"]
    ddpm = pretrained(save_generator(tmp_path / "ddpm"))
    fast = {"sampler": "ipndm", "guidance": 2.5}
    cases = {
        "mlp": (["method=delta"], {}),
        "unet": (["method=delta_fast", *unet], fast),
        "tuned": (["method=vanilla", *ddpm], fast),
        "tuned_fast": (["method=delta_fast", *ddpm], {}),
        "derived": (["method=derived", CLEAN], {}),
        "own": (["method=inline", CLEAN], {}),
    }
    runs = {name: run_cell(*planned(*typed)).parent for name, (typed, _) in cases.items()}
    for name, (_, how) in cases.items():
        at = [*lab, cache, f"run={runs[name]}"]
        assert export.main([*at, f"out_dir={tmp_path / name}"]) == 0
        drawing = ["classes=high", "count=2", "seed=3", *(f"{k}={x}" for k, x in how.items())]
        assert sample.main([*at, *drawing]) == 0
    # Two exports in one program keep their own code, and a second export replaces the first.
    own = [*lab, cache, f"run={runs['own']}", f"out_dir={tmp_path / 'edited'}"]
    assert export.main(own) == 0
    (tmp_path / "lab/network/own_gain.py").write_text("GAIN = 50")
    assert export.main(own) == 0
    assert [len(list(tmp_path.glob(f"edited/unet/{x}"))) for x in ("*.py", "code_*")] == [1, 1]
    jobs = {str(tmp_path / name): how for name, (_, how) in cases.items()}
    jobs[str(tmp_path / "edited")] = {}
    stranger = (forked.FORK if forked.CAN_FORK else multiprocessing.get_context("spawn")).Process(
        target=draw_without_our_packages, args=[jobs]
    )
    stranger.start()
    stranger.join()
    assert stranger.exitcode == 0
    assert (tmp_path / "own.png").read_bytes() != (tmp_path / "edited.png").read_bytes()
    for name, run in runs.items():
        (ours,) = run.glob("generated/1-high/*0001.png")
        first, second = (np.asarray(Image.open(x), int) for x in (ours, tmp_path / f"{name}.png"))
        assert np.abs(first - second).max() <= 1 < first.std()

    assert read_json(runs["tuned"] / "result.json")["display"]["method"]["pretrained"]
    card = (tmp_path / "tuned/README.md").read_text()
    assert all(said in card for said in ("Vanilla†", r"\$x\_\$ bottom", "candidate classes"))
    assert str(tmp_path) not in card + (tmp_path / "tuned/unet/config.json").read_text()
    assert load_model(runs["tuned"]).draw("top", sampler_steps=2).shape == (1, 1, 8, 8)
    with pytest.raises(UserError, match="holds other files"):
        export.main([f"run={runs['mlp']}", f"out_dir={tmp_path / 'lab'}"])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("import own_gain", "from MODULE import NAME"),
        ("from delta_core import *", "from MODULE import NAME"),
        ("from benchmark.errors import UserError", "does not import benchmark"),
    ],
)
def test_an_import_that_cannot_be_copied_is_named(lab, tmp_path, line, said):
    (file := tmp_path / "lab/network/own_net.py").write_text(f"import math\n{line}\n")
    sys.path.append(str(file.parent))
    with pytest.raises(UserError, match=f"line 2 of .*own_net.py.\n.*{said}"):
        copied_sources("own_net")


def test_a_pipeline_takes_a_generator_for_each_image_and_keeps_an_edited_card(planned, tmp_path):
    from diffusers import DiffusionPipeline

    argv = [f"run={run_cell(*planned('method=naive')).parent}", f"out_dir={tmp_path / 'out'}"]
    assert export.main(argv) == 0
    pipeline = DiffusionPipeline.from_pretrained(tmp_path / "out", trust_remote_code=True)

    def drawn(classes, generator):
        return pipeline(classes, generator=generator, output_type="pt").images

    each = [torch.Generator().manual_seed(seed) for seed in (0, 1, 0, 1)]
    alone = torch.cat([drawn("top", each[2]), drawn("low", each[3])])
    torch.testing.assert_close(drawn(["top", "low"], each[:2]), alone, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="4 generators for 1"):
        drawn("top", each)

    written = (card := tmp_path / "out/README.md").read_text()
    card.write_text(edited := f"My notes\n{written}")
    with pytest.raises(UserError, match="overwrite=true"):
        export.main(argv)
    assert card.read_text() == edited
    assert (export.main([*argv, "overwrite=true"]), card.read_text()) == (0, written)


def test_samples_are_a_labelled_image_folder(planned, tmp_path):
    run = run_cell(*planned("method=naive")).parent
    for guidance in (1, 2):
        argv = [f"run={run}", "count=2", "layout=imagefolder", f"guidance={guidance}"]
        assert sample.main(argv) == 0
    drawn = ImageFolder(run / "imagefolder")
    assert (drawn.classes, len(drawn)) == (["$x_$ bottom", "high", "low", "top"], 16)
    assert len(list(run.glob("imagefolder/*"))) == 4


def test_a_sampler_of_its_own_takes_no_guidance_and_is_not_exported(planned):
    with pytest.raises(UserError, match="sampler of its own"):
        run_cell(*planned("method=cond_prior", "annotation=clean", "evaluation.guidance=2"))
    run = run_cell(*planned("method=rtdc", "annotation=sym40", "evaluation.guidance=2")).parent
    with pytest.raises(UserError, match="cannot be exported"):
        export.main([f"run={run}"])
