"""What a cell computes and writes, from its method's `cost` and its dataset's `_size_`."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark.config.cell import Cell, stage_cells
from benchmark.config.flops import Network
from benchmark.config.settings import ADAPTIVE_COST, as_list, levels_tried, record, require_count
from benchmark.errors import UserError

FORWARD_AND_BACKWARD = 3  # A backward pass costs two forward ones.
FLOAT_BYTES = 4
MOST_IMAGES_BYTES = 1_000_000_000  # A larger set is read from disk.
# Any autoencoder is counted as Stable Diffusion's, whose decoder takes this for each pixel.
LATENT_CHANNELS, LATENT_SHRINK, DECODING_FLOP, ENCODING_FLOP = 4, 8, 9_500_000, 4_200_000
HEAD_BYTES = 8_000_000  # No head on a frozen network takes more.


@dataclass(frozen=True)
class Cost:
    """The lists count the network's passes for one training image.

    The items of a list are added up. Each is a number, the name of one of the method's settings,
    `classes`, or `shortlist`, which is that setting or `top_k` if either is set, or else all.
    """

    trained: list[int | str] = field(default_factory=list)  # These passes have a gradient.
    frozen: list[int | str] = field(default_factory=list)  # These have none.
    labelled: list[int | str] | None = None  # This replaces `trained` for labelled images.
    networks: int = 2  # A checkpoint holds this many copies of the network.
    optimised: int = 1  # This many of them have an optimiser.
    stages: dict[str, Any] = field(default_factory=dict)  # Each stage has a `StageUse`.
    sampler_calls: int | str | None = None  # A sampler of its own makes this many calls.
    guided_by: str | None = None  # This setting doubles the calls, unless it is 0.
    classifies: bool = True
    input_images: int = 1  # The network gets this many images as its channels.
    # A method on a frozen network gives these instead, as they are with its default model.
    encoding_gflop: float = 0.0  # Each image is encoded once.
    sampler_step_gflop: float = 0.0


@dataclass(frozen=True)
class StageUse:
    count: int | str = 1  # This many helpers are trained from the stage.
    in_training: int = 0  # A helper makes this many passes for each training image of its owner.
    in_sampling: int = 0  # It makes this many for each sample.


@dataclass(frozen=True)
class Size:
    channels: int
    classes: int
    train_images: int
    test_images: int

    def bytes_held(self, image_bytes: int) -> int:
        return min(MOST_IMAGES_BYTES, (self.train_images + self.test_images) * image_bytes)


@dataclass(frozen=True)
class Work:
    step_flop: int
    evaluation_flop: int  # This leaves out the extractor, which adds a hundredth or less.
    weights_bytes: int  # This is the checkpoint that a finished cell keeps.
    checkpoint_bytes: int  # This is a checkpoint during training.
    images_bytes: int
    samples_bytes: int
    stages_flop: int = 0  # This covers the earlier stages, and an autoencoder before them.
    relabelling_flop: int = 0  # This is spent on labels.csv.
    exported_bytes: int = 0  # This is weights.safetensors.
    sampling_flop: int = 0  # This is the part of `evaluation_flop` that makes the samples.


def count_work(cell: Cell, cache_dir: Path | None = None) -> Work | None:
    """Return None if the size of the method, its network or the dataset is not known."""
    if not cell.method.declares.cost or "_size_" not in cell.dataset.hints:
        return None
    (cost, named, where), size = _declared(cell), _size(cell)
    if cost.encoding_gflop:
        return _of_frozen(cell, cost, size, cache_dir)
    if cost.networks == 0:  # It keeps a posterior, and its work is too small to count.
        kept_bytes = FLOAT_BYTES * size.train_images * (size.classes + 1)
        held_bytes = size.bytes_held(size.channels * cell.training.resolution**2)
        return Work(0, 0, kept_bytes, kept_bytes, held_bytes, 0)
    require_count(f"input_images in {where}", cost.input_images)
    network = _network(cell, cache_dir, cost.input_images)
    if (parameters := network.parameters) is None:
        return None
    top_k = _count_or(named.get("top_k", named.get("shortlist")), size.classes)
    named |= {"classes": size.classes, "shortlist": min(top_k, size.classes)}
    trained, frozen = (_conditions(part, named, where) for part in (cost.trained, cost.frozen))
    labelled = trained if cost.labelled is None else _conditions(cost.labelled, named, where)
    batch_size = cell.training.batch_size
    reserved = int(cell.training.labelled_share * batch_size)
    trained_flop = reserved * network.flop(labelled)
    trained_flop += (batch_size - reserved) * network.flop(trained)
    for key in ("networks", "optimised"):
        require_count(f"{key} in {where}", getattr(cost, key))
    # SGD keeps one number for each weight, and Adam two.
    optimiser = str(cell.method.arguments.get("optimiser"))
    moments = {"plain_sgd": 0, "sgd": 1, "nesterov": 1}.get(optimiser, 2)
    network_bytes = FLOAT_BYTES * parameters

    e, held_out = cell.evaluation, (cell.val_per_class or 0) * size.classes
    image_bytes = size.channels * cell.training.resolution**2
    per_class = e.samples_for(held_out or size.train_images, size.classes, image_bytes)
    samples = per_class * min(e.classes or size.classes, size.classes)
    samples *= network.generates and e.study is None
    classified = min(e.most_images or size.test_images, held_out or size.test_images)
    classified *= cost.classifies
    calls = _conditions(cost.sampler_calls or e.sampler_calls, named, where)
    calls *= 2 if cell.method.arguments.get(str(cost.guided_by)) else 1
    sampling_flop = samples * calls * network.flop(size.classes if e.is_guided else 1)
    # An autoencoder is counted as if no latent were cached yet.
    coded_pixels = cell.training.resolution**2 if cell.training.autoencoder else 0
    sampling_flop += samples * coded_pixels * DECODING_FLOP
    classifying_flop = coded_pixels * ENCODING_FLOP
    if cell.renderer and (drawing := count_work(cell.renderer, cache_dir)):
        sampling_flop += drawing.sampling_flop  # It draws as many images for its own scores.
    levels = levels_tried(e.study, e.noise_levels)
    classifying_flop += (
        levels * network.flop(size.classes) if network.generates else network.flop(1)
    )
    relabelled = min(e.accuracy_images or size.train_images, size.train_images)
    relabelled *= bool(samples) and cost.classifies
    relabelling_flop = min(e.noise_levels, ADAPTIVE_COST) * network.flop(size.classes)
    own = Work(
        step_flop=FORWARD_AND_BACKWARD * trained_flop + batch_size * network.flop(frozen),
        evaluation_flop=sampling_flop + classified * classifying_flop,
        sampling_flop=sampling_flop,
        stages_flop=size.train_images * coded_pixels * ENCODING_FLOP,
        weights_bytes=cost.networks * network_bytes,
        checkpoint_bytes=(cost.networks + moments * cost.optimised) * network_bytes,
        images_bytes=size.bytes_held(image_bytes),
        samples_bytes=samples * image_bytes,
        relabelling_flop=relabelled * relabelling_flop,
        exported_bytes=network_bytes * network.generates,
    )
    return _with_stages(own, cell, samples, cache_dir)


def _of_frozen(cell: Cell, cost: Cost, size: Size, cache_dir: Path | None) -> Work | None:
    """Count as if no feature were cached yet. The heads' own work is too small to count."""
    e, image_bytes = cell.evaluation, size.channels * cell.training.resolution**2
    samples = e.samples_for(size.train_images, size.classes, image_bytes) * size.classes
    samples *= bool(cost.sampler_step_gflop)
    gflop = size.test_images * cost.encoding_gflop
    gflop += samples * e.sampler_steps * cost.sampler_step_gflop
    kept_bytes = HEAD_BYTES + FLOAT_BYTES * size.train_images * size.classes
    own = Work(
        step_flop=round(1e9 * size.train_images * cost.encoding_gflop / cell.training.steps),
        evaluation_flop=round(1e9 * gflop),
        weights_bytes=kept_bytes,
        checkpoint_bytes=kept_bytes + 2 * HEAD_BYTES,
        images_bytes=size.bytes_held(image_bytes),
        samples_bytes=samples * image_bytes,
    )
    return _with_stages(own, cell, samples, cache_dir)


def pass_flop(cell: Cell) -> int:
    """Count one image's pass through the cell's network, under one condition."""
    return _network(cell, None).flop(1)


def stage_uses(cell: Cell) -> list[tuple[Cell, int, StageUse]]:
    """List each stage's cell, how many helpers are trained from it, and how they are used."""
    if not (stages := stage_cells(cell)):
        return []
    cost, named, where = _declared(cell)
    uses = {key: record(StageUse, cost.stages.get(key, {}), where) for key in stages}
    return [(stages[key], _conditions(use.count, named, where), use) for key, use in uses.items()]


def _with_stages(work: Work, cell: Cell, samples: int, cache_dir: Path | None) -> Work | None:
    # Only one stage has an optimiser at a time.
    optimiser_bytes = work.checkpoint_bytes - work.weights_bytes
    for stage, count, use in stage_uses(cell):
        if (its := count_work(stage, cache_dir)) is None:
            return None
        helper = _network(stage, cache_dir)
        each_flop = helper.flop(1) if helper.parameters else 0  # A frozen one is not run again.
        optimiser_bytes = max(optimiser_bytes, its.checkpoint_bytes - its.weights_bytes)
        work = replace(
            work,
            step_flop=work.step_flop + cell.training.batch_size * use.in_training * each_flop,
            evaluation_flop=work.evaluation_flop + samples * use.in_sampling * each_flop,
            weights_bytes=work.weights_bytes + count * its.weights_bytes,
            stages_flop=work.stages_flop + count * stage.training.steps * its.step_flop,
        )
    return replace(work, checkpoint_bytes=work.weights_bytes + optimiser_bytes)


def _declared(cell: Cell) -> tuple[Cost, dict[str, int], str]:
    """Return the cost, the settings that it may name, and what an error calls it."""
    where = f"`cost` of method {cell.method.name}"
    named = {key: x for key, x in cell.method.arguments.items() if isinstance(x, int)}
    return record(Cost, cell.method.declares.cost, where), named, where


def _size(cell: Cell) -> Size:
    where = f"`_size_` of dataset {cell.dataset.name}"
    counts = asdict(record(Size, cell.dataset.hints["_size_"], where))
    for key, count in counts.items():
        require_count(f"{key} in {where}", count, least=int(key != "test_images"))
    for key in ("train_images", "test_images"):
        counts[key] = _count_or(cell.dataset.arguments.get(key), counts[key])
    return Size(**counts)


def _network(cell: Cell, cache_dir: Path | None, input_images: int = 1) -> Network:
    written, size = cell.method.arguments.get("network"), _size(cell)
    settings = dict(written) if isinstance(written, dict) else {}
    space, side = cell.training.space, cell.training.resolution
    channels, *sides = space.shape if space else (size.channels, side, side)
    if cell.training.autoencoder:
        channels, sides = LATENT_CHANNELS, [side // LATENT_SHRINK] * 2
    target, shape = str(settings.pop("_target_", None)), (input_images * channels, *sides)
    return Network(target, json.dumps(settings, sort_keys=True), shape, size.classes, cache_dir)


def _count_or(value: Any, default: int) -> int:
    return value if isinstance(value, int) and value > 0 else default


def _conditions(counts: Any, named: dict[str, int], where: str) -> int:
    values = as_list(counts)
    if not all(x in named if isinstance(x, str) else isinstance(x, int) and x > 0 for x in values):
        raise UserError(
            f"{where} must list whole numbers, classes, shortlist or its settings, not {counts}"
        )
    return sum(named.get(value, value) for value in values)
