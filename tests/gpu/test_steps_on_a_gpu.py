"""A GPU computes what the CPU does, and a cell survives a kill or a lack of memory."""

import copy
import time
from dataclasses import replace

import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, cell_and_site, read_json, run, start

from baselines.views import VIEWS, view
from benchmark.diagnostics.throughput import on_random_images
from benchmark.support.tensor_files import load_tensors
from benchmark.training.runtime import Runtime, step_with_fallbacks
from delta_core import Batches, Step, train_step
from delta_core.support.seeding import stream

TINY = ["method.network.width=16", "method.network.multipliers=[1,2]", "resolution=16"]
BFLOAT16 = Runtime(threads=1, precision="bfloat16", deterministic=False)


def built(method, device, *settings):
    """With weights that are not near zero, so that every layer gets a gradient."""
    cell = ["profile=small", "dataset=cifar10", "annotation=sym40", f"method={method}"]
    method, batches = on_random_images(cell_and_site(*cell, *TINY, *settings)[0], device)
    for weights in method.parameters():
        weights.data += 0.02 * torch.randn(weights.shape).to(device)
    return method, batches


def gradient(method, batches, index=0, **options):
    """Of a step that changes no weight. The step's number is past the warm-ups."""
    method.learning_rates = lambda _: [0.0]
    optimiser = torch.optim.SGD(method.denoiser.parameters())
    train_step(method, [optimiser], batches.at(index), Step(5000 + index, 10_000), **options)
    return torch.cat([weights.grad.flatten() for weights in method.denoiser.parameters()]).cpu()


def error(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("name", ["naive", "vanilla", "delta", "delta_fast"])
def test_the_gradient_is_the_cpus(name, gpu):
    method, batches = built(name, torch.device("cpu"), "batch_size=8", "method.augment=0.5")
    copies = [copy.deepcopy(method).to(gpu) for _ in range(2)]
    there = Batches(batches.images.to(gpu), batches.labels, 8)
    wanted = gradient(method, batches)
    assert error(gradient(copies[0], there), wanted) < 1e-3
    assert error(gradient(copies[1], there, autocast=torch.bfloat16), wanted) < 0.1


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_the_cpus(name, gpu):
    images = torch.rand(64, 3, 32, 32) * 2 - 1
    here, there = (view(name, x, stream(0)).cpu() for x in (images, images.to(gpu)))
    # Rounding can move a pixel across one of the thresholds of posterising or solarising.
    assert ((here - there).abs() > 0.02).float().mean() < 1e-3


@pytest.mark.parametrize("micro_batch", [None, 4])
def test_cuda_graphs_give_the_eager_gradient_at_every_step(gpu, micro_batch):
    """The first step warms up, the second records, and the others replay."""
    eager, batches = built("delta", gpu, "batch_size=8")
    compiled = copy.deepcopy(eager)
    compiled.compile_networks()
    for index in range(4):
        found = gradient(compiled, batches, index, micro_batch=micro_batch)
        assert error(found, gradient(eager, batches, index)) < 1e-3
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@pytest.mark.parametrize("name", ["naive", "vanilla", "delta", "delta_fast"])
def test_a_step_never_waits_for_the_gpu(name, gpu):
    method, batches = built(name, gpu, "batch_size=8", "method.augment=0.5")
    optimisers = method.optimisers()
    try:
        for index in range(3):
            step_with_fallbacks(method, optimisers, batches.at(index), Step(index, 3), BFLOAT16)
            torch.cuda.set_sync_debug_mode("error")
        with pytest.raises(RuntimeError, match="synchronizing"):
            method.log_prior.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_short_of_memory_a_batch_goes_through_in_parts(gpu, caplog):
    method, batches = built("delta", gpu, "batch_size=512")
    step = method, method.optimisers(), batches.at(0), Step(0, 2)
    allowed = torch.cuda.memory_reserved() + 2**29
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        losses, runtime = step_with_fallbacks(*step, BFLOAT16)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert runtime == replace(BFLOAT16, micro_batch=runtime.micro_batch)
    assert 1 < runtime.micro_batch < 512
    assert losses.terms["generative"].isfinite()
    assert "out of GPU memory" in caplog.text


@pytest.mark.parametrize("compiled", ["false", "true"])
def test_a_killed_cell_ends_with_the_same_weights(compiled, tmp_path, gpu):
    """With attention and dropout, as in the paper's network."""
    argv = [*CONFIGS, *TINY, *LIGHT_EVALUATION, "profile=small", "extractor=pixels", "steps=60"]
    argv += ["dataset=colour_bars", "annotation=random", "method=delta", "batch_size=8"]
    argv += ["method.network.dropout=0.1", "evaluation.samples_per_class=4", "cache_dir=cache"]
    argv += [f"device={gpu}", "deterministic=true", f"compile={compiled}"]
    with start("train", *argv, "results_dir=killed", "checkpoint_seconds=0", cwd=tmp_path) as first:
        while not list(tmp_path.glob("killed/*/checkpoint-00000001?.safetensors")):
            assert first.poll() is None, first.communicate()[1]
            time.sleep(0.01)
        first.kill()
    resumed, straight = (
        run("train", *argv, f"results_dir={name}", cwd=tmp_path) for name in ("killed", "straight")
    )
    assert (resumed.returncode, straight.returncode) == (0, 0), resumed.stderr + straight.stderr
    assert "Resuming" in resumed.stderr
    one, other = map(read_json, tmp_path.glob("*/*/result.json"))
    assert one["runtime"]["compile"] == (compiled == "true")
    assert (one["weights_sha256"], one["metrics"]) == (other["weights_sha256"], other["metrics"])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_what_one_does(tmp_path):
    argv = [*TINY, "dataset=bars", "annotation=sym40", "method=delta_fast", "cache_dir=cache"]
    for count in (1, 2):
        shared = [f"world_size={count}", f"results_dir={count}", "precision=float32"]
        ended = run("train", *argv, *shared, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
    one, two = (load_tensors(path)[0] for path in tmp_path.glob("*/*/checkpoint-*"))
    torch.testing.assert_close(one, two, rtol=0, atol=1e-4)
