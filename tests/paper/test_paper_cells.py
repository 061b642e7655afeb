"""The paper profile, from download to table.

A pass of its denoiser takes a second on a CPU. So one cell trains it, and Inception scores that
one. The others train a narrow copy of their network, and only build the full one.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import forked
import numpy as np
import official
import pytest
import torch
from helpers import CONFIGS, TINY, cell_and_site, read_json, run
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from benchmark import train
from benchmark.datasets.loading import build_data, build_labels
from benchmark.evaluation.extractors import build_extractor
from benchmark.evaluation.inference import inference_of
from benchmark.support.tensor_files import load_tensors
from benchmark.training import checkpoints
from benchmark.training.build import build_batches, build_method
from benchmark.training.runtime import CPU_ACTIVATION_BYTES, fitting_micro_batch
from delta_core import from_uint8, load_model, to_uint8
from delta_core.networks.dropout import rows_of_batch, shared_dropout
from delta_core.support.seeding import stream

CLASSES, EACH = 2, 2  # of the samples
REDUCED = [
    *("steps=2", "batch_size=2", "checkpoint_seconds=0", "log_every_steps=1", "evaluation.k=1"),
    *(f"evaluation.classes={CLASSES}", f"evaluation.samples_per_class={EACH}"),
    *("evaluation.sampler_steps=2", "evaluation.noise_levels=1", "evaluation.accuracy_images=1"),
]
NARROW = ["method.network.width=8", "method.network.blocks=1"]
THUMBNAILS = ["--config-dir", str(Path(__file__).with_name("configs")), "extractor=thumbnails"]
WIDE_RESNET_PARAMETERS = 55_841_754


@pytest.fixture
def paper(tmp_path, mirror, monkeypatch):
    """Gives a cell's settings, once its dataset's files are on the mirror."""
    monkeypatch.chdir(tmp_path)
    # Adam's moments are in the first step's checkpoint, which a finished cell would drop.
    monkeypatch.setattr(checkpoints, "drop_earlier_checkpoints", lambda _: None)

    def settings(dataset, annotation, method):
        cell = [f"dataset={dataset}", f"annotation={annotation}", f"method={method}"]
        machine = [f"mirror={mirror.url}", "cache_dir=cache", "device=cpu", "precision=float32"]
        return ["profile=paper", *cell, *official.write_dataset(dataset, mirror.folder), *machine]

    yield settings
    shutil.rmtree(tmp_path / "results", ignore_errors=True)  # pytest would keep a gigabyte


def trained(*argv):
    assert train.main(argv) == 0
    (path,) = Path("results").glob("*/result.json")
    cell, site = cell_and_site(*argv)
    data, result = build_data(cell, site.data_dir, site), read_json(path)
    return SimpleNamespace(folder=path.parent, result=result, cell=cell, site=site, data=data)


def built(*argv):
    cell, site = cell_and_site(*argv)
    data = build_data(cell, site.data_dir, site)
    labels = build_labels(cell, data)
    method = build_method(cell, labels, data.image_shape)
    return method, build_batches(cell, torch.from_numpy(data.train.images), labels, method)


def count(tensors):
    return sum(tensor.numel() for tensor in tensors)


def training_log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def samples_on_the_sheet(done):
    """Class by class. Each is enlarged by whole pixels, in a frame two pixels wide."""
    (sheet,) = done.folder.glob("samples*.png")
    channels, side, _ = done.data.image_shape
    with Image.open(sheet) as image:
        tile = image.height // EACH
        pixels = np.array(image).reshape(EACH, tile, CLASSES, tile, channels)
    scale = (tile - 4) // side
    tiles = pixels[:, 2:-2:scale, :, 2:-2:scale].transpose(2, 0, 4, 1, 3)
    return torch.from_numpy(tiles.reshape(-1, channels, side, side))


def distances(real, fake):
    """By other means than ours: singular values for FID, and every distance for the balls."""
    a, b = ((x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (real, fake))
    shift = np.square(real.mean(0) - fake.mean(0)).sum()
    fid = shift + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    inside = cdist(real, fake) < np.sort(cdist(real, real))[:, 1:2]  # k is 1
    density, coverage = inside.sum() / len(fake), inside.any(axis=1).mean()
    return {"fid": fid, "density": 100 * density, "coverage": 100 * coverage}


def pooled_scores(real, fake):
    """These sets are small enough to be one block of KID."""

    def covered(balls, points):
        return 100 * (cdist(balls, points) < np.sort(cdist(balls, balls))[:, 1:2]).any(0).mean()

    def kernel(x, y):
        values = (x @ y.T / x.shape[1] + 1) ** 3
        return values[~np.eye(len(x), dtype=bool)].mean() if x is y else values.mean()

    kid = kernel(real, real) + kernel(fake, fake) - 2 * kernel(real, fake)
    return {"precision": covered(real, fake), "recall": covered(fake, real), "kid": kid}


def check_metrics(done):
    """They are those of the samples on the sheet, against the training images of their classes."""
    extractor = build_extractor(done.cell, done.data, done.site.cache_dir, torch.device("cpu"))
    features, train = extractor(samples_on_the_sheet(done)), done.data.train
    fake = np.split(features.vectors.double().numpy(), CLASSES)
    real = [torch.from_numpy(train.images[train.labels == c]) for c in range(CLASSES)]
    real = [extractor(images).vectors.double().numpy() for images in real]
    wanted = distances(np.concatenate(real), np.concatenate(fake))
    by_class = list(map(distances, real, fake))
    wanted |= {f"cw_{name}": np.mean([one[name] for one in by_class]) for name in wanted}
    wanted |= pooled_scores(np.concatenate(real), np.concatenate(fake))
    p = features.logits.double().softmax(1).numpy()
    wanted["is"] = np.exp(entropy(p, p.mean(0, keepdims=True), axis=1).mean())
    judged = np.array(done.result["sample_grid"]["judged"])
    wanted["consistency"] = 100 * (judged == np.arange(CLASSES)).mean()
    wanted["worst_consistency"] = 100 * (judged == np.arange(CLASSES)).mean(0).min()
    metrics = dict(done.result["metrics"])
    assert metrics.pop("accuracy") in (0, 100)  # of one image
    assert metrics == pytest.approx(wanted, rel=1e-3)


def check_samples(done):
    """The saved model draws the sheet's first sample again."""
    noise = torch.randn(EACH, *done.data.image_shape, generator=stream(0, "sample", 0))[:1]
    model = load_model(done.folder / "weights.safetensors")
    again = to_uint8(model.sample(torch.tensor([0]), noise, inference_of(done.cell)))
    torch.testing.assert_close(again, samples_on_the_sheet(done)[:1], atol=1, rtol=0)


def check_training(done):
    """Returns how many parameters were trained."""
    # A new network's output is 0, so EDM's loss lies between 1 and mean(x^2) / sigma_data^2.
    ratios = from_uint8(torch.from_numpy(done.data.train.images)).square().mean((1, 2, 3)) / 0.5**2
    loss = training_log(done.folder)[0]["loss_generative"]
    assert 0.9 * min(1, ratios.min()) < loss < 1.1 * max(1, ratios.max())
    last, first = (load_tensors(path)[0] for path in checkpoints.newest_first(done.folder))
    moments = [x for name, x in first.items() if name.endswith(".exp_avg")]
    assert all(x.any() for x in moments), "a layer got no gradient"
    for network in ("denoiser", "teacher"):
        name = f"method.{network}.network.stem.weight"
        # A step of Adam moves no weight by much more than the learning rate.
        assert 1e-5 < (last[name] - first[name]).abs().max() < 1.1e-3
    return count(moments)


def test_the_papers_network_and_inception(paper, mirror, inception, capsys):
    shutil.copy(inception.nvidias, mirror.folder)
    cheaper = ["method.top_k=2", "micro_batch=1"]
    done = trained(*paper("cifar10", "asym40", "delta"), *REDUCED, *cheaper, *inception.pins)
    assert sorted(mirror.requests) == sorted(path.name for path in mirror.folder.iterdir())
    assert "FID" in capsys.readouterr().out
    assert done.result["runtime"]["micro_batch"] == 1
    assert check_training(done) == 55_734_147
    assert checkpoints.newest_first(done.folder)[0].stat().st_size == pytest.approx(
        8 * 55_734_147, rel=0.01
    )
    check_samples(done)
    check_metrics(done)


def test_the_papers_batch_is_split_to_fit_in_memory(paper):
    method, batches = built(*paper("cifar10", "asym40", "naive"))
    size = fitting_micro_batch(method, batches.at(0), None, CPU_ACTIVATION_BYTES)
    assert 4 <= size <= 16  # of 64, each of which keeps some hundreds of megabytes


@pytest.mark.parametrize(
    ("dataset", "annotation", "method", "parameters"),
    [
        ("fashion_mnist", "labels10", "vanilla", 54_408_833),
        ("imagenette", "class_dependent", "delta", 61_805_827),
        ("cifar10n", "real", "delta", 55_734_147),
        ("plcifar10", "real", "delta", 55_734_147),
        ("cifar100n", "real", "delta", 55_745_667),
    ],
)
def test_another_dataset(paper, mirror, dataset, annotation, method, parameters):
    argv = paper(dataset, annotation, method)
    done = trained(*argv, *REDUCED, *NARROW, *THUMBNAILS)
    assert sorted(mirror.requests) == sorted(path.name for path in mirror.folder.iterdir())
    check_training(done)
    check_samples(done)
    check_metrics(done)
    assert count(built(*argv)[0].denoiser.parameters()) == parameters


@pytest.mark.parametrize(
    ("method", "helpers"),
    [
        ("delta_fast", []),
        ("sbdc", ["method.sieve.network.widen=1", "method.discriminator.network.width=8"]),
    ],
    ids=["delta_fast", "sbdc"],
)
def test_another_diffusion_method(paper, method, helpers):
    argv = paper("cifar10", "sym40", method)
    check_metrics(trained(*argv, *REDUCED, *NARROW, *helpers, *THUMBNAILS))
    assert count(built(*argv)[0].denoiser.parameters()) == pytest.approx(55_734_147, rel=0.01)


def test_the_papers_kind_of_network_learns(tmp_path, monkeypatch):
    """Two steps cannot show that. Chance is 25%."""
    monkeypatch.chdir(tmp_path)
    cell = ["profile=paper", "dataset=bars", "annotation=clean", "method=edm", "resolution=8"]
    small = [f"method.network.{x}" for x in ("width=16", "blocks=1", "multipliers=[1]")]
    small += ["steps=200", "batch_size=16", "method.lr=0.005"]
    scoring = ["extractor=pixels", "evaluation.sampler_steps=6", "evaluation.noise_levels=4"]
    scoring += ["evaluation.samples_per_class=10", "evaluation.accuracy_images=40"]
    machine = ["cache_dir=cache", "device=cpu", "precision=float32"]
    metrics = trained(*CONFIGS, *cell, *small, *scoring, *machine).result["metrics"]
    assert min(metrics["accuracy"], metrics["consistency"]) > 70


@pytest.mark.parametrize(
    ("dataset", "annotation", "method", "widen", "copies"),
    [
        ("cifar10", "asym40", "elr", 10, 1),
        ("cifar10", "random", "pico", 1, 2),
        ("fashion_mnist", "labels10", "comatch", 1, 2),
    ],
)
def test_a_classifier(paper, dataset, annotation, method, widen, copies):
    argv = paper(dataset, annotation, method)
    reduced = ["steps=2", "batch_size=8", "evaluation.accuracy_images=4", "checkpoint_seconds=0"]
    cheaper = [f"method.network.widen={widen}"] if widen < 10 else ["batch_size=2"]
    done = trained(*argv, *reduced, *cheaper)
    assert f"WRN-40-{widen}" in (done.folder / "result.md").read_text()
    assert list(done.result["metrics"]) == ["accuracy"]
    last, first = (load_tensors(path)[0] for path in checkpoints.newest_first(done.folder))
    kernels = [name for name, x in last.items() if x.ndim == 4]
    assert len(kernels) >= 37 * copies
    assert not [name for name in kernels if torch.equal(last[name], first[name])]
    whole = count(built(*argv)[0].state_dict().values())
    assert whole == pytest.approx(copies * WIDE_RESNET_PARAMETERS, rel=0.03)


def test_compiled_training_follows_eager_training(tmp_path, monkeypatch):
    network = ["width=4", "multipliers=[1]", "dropout=0.0"]
    cell = [
        "dataset=bars",
        "annotation=random",
        "method=delta",
        "extractor=pixels",
        "profile=small",
    ]
    argv = [*TINY, *cell, *(f"method.network.{setting}" for setting in network)]
    argv += ["cache_dir=cache", "device=cpu", "precision=float32", "micro_batch=4"]
    results = []
    for compiled, runner in [("true", run), ("false", forked.run)]:
        options = [f"compile={compiled}", f"results_dir={compiled}"]
        done = runner("train", *argv, *options, cwd=tmp_path, timeout=1200)
        assert done.returncode == 0, done.stderr
        results += map(read_json, tmp_path.glob(f"{compiled}/*/result.json"))
    compiled, eager = results
    assert compiled["weights_sha256"] != eager["weights_sha256"]  # so other kernels did run
    assert compiled["metrics"]["fid"] == pytest.approx(eager["metrics"]["fid"], rel=1e-2)

    monkeypatch.setenv("CXX", str(tmp_path / "no compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "no kernels"))
    done = run("train", *argv, "compile=true", cwd=tmp_path, timeout=1200)
    assert "going on without it" in done.stderr
    (path,) = tmp_path.glob("results/*/result.json")
    assert read_json(path)["weights_sha256"] == eager["weights_sha256"]


def test_compiled_dropout_keeps_an_images_mask_in_any_part_of_the_batch():
    network = torch.compile(lambda x: shared_dropout(x, 0.5, training=True), fullgraph=True)

    def masks(start):
        torch.manual_seed(0)
        with rows_of_batch(torch.arange(start, start + 2), batch_size=4):
            return network(torch.ones(2, 3, 64))

    first = masks(0)
    with torch.compiler.set_stance("fail_on_recompile"):
        second = masks(1)
    assert torch.equal(first[1], second[0])
    assert torch.equal(first[:, 0], first[:, 2])
    assert not torch.equal(first[0], first[1])
