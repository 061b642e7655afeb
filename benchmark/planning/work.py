"""What a cell computes and writes, from its method's `_cost_` and its dataset's `_size_`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from benchmark.errors import UserError
from benchmark.planning.cell import Cell
from benchmark.planning.flops import NETWORKS, Tally
from benchmark.planning.settings import as_list, record, require_count

FORWARD_AND_BACKWARD = 3  # a backward pass costs two forward ones
WEIGHTS_BYTES = 2 * 4  # a parameter: the denoiser's and its EMA's, in float32
ADAM_BYTES = 2 * 4


@dataclass(frozen=True)
class Cost:
    """The conditions that a diffusion method runs its network on, for one training image.

    Each is a number, `classes`, or `shortlist`: its `top_k` if it has one, or else all classes.
    """

    trained: list[int | str]  # with a gradient
    frozen: list[int | str] = field(default_factory=list)


@dataclass(frozen=True)
class Size:
    channels: int
    classes: int
    train_images: int
    test_images: int


@dataclass(frozen=True)
class Work:
    step_flop: int
    evaluation_flop: int  # of the method's network; the extractor's is a hundredth of it or less
    weights_bytes: int  # the checkpoint that a finished cell keeps
    checkpoint_bytes: int  # one in training
    images_bytes: int
    samples_bytes: int


def count_work(cell: Cell) -> Work | None:
    """None where the method, its network or the dataset is one whose size is not declared."""
    if "_cost_" not in cell.method.hints or "_size_" not in cell.dataset.hints:
        return None
    where = f"`_cost_` of method {cell.method.name}"
    cost, size = record(Cost, cell.method.hints["_cost_"], where), _size(cell)
    if (tally := _network(cell, size)) is None:
        return None
    top_k = _count_or(cell.method.arguments.get("top_k"), size.classes)
    named = {"classes": size.classes, "shortlist": min(top_k, size.classes)}
    trained, frozen = (_conditions(part, named, where) for part in (cost.trained, cost.frozen))
    image_flop = FORWARD_AND_BACKWARD * tally.flop(trained) + tally.flop(frozen)

    e, held_out = cell.evaluation, (cell.val_per_class or 0) * size.classes
    per_class = e.samples_per_class or (held_out or size.train_images) // size.classes
    samples = per_class * min(e.classes or size.classes, size.classes)
    classified = min(e.accuracy_images or size.test_images, held_out or size.test_images)
    sampling_flop = samples * (2 * e.sampler_steps - 1) * tally.flop(1)  # Heun's last is Euler's
    image_bytes = size.channels * cell.training.resolution**2
    return Work(
        step_flop=cell.training.batch_size * image_flop,
        evaluation_flop=sampling_flop + classified * e.noise_levels * tally.flop(size.classes),
        weights_bytes=WEIGHTS_BYTES * tally.parameters,
        checkpoint_bytes=(WEIGHTS_BYTES + ADAM_BYTES) * tally.parameters,
        images_bytes=(size.train_images + size.test_images) * image_bytes,
        samples_bytes=samples * image_bytes,
    )


def _size(cell: Cell) -> Size:
    where = f"`_size_` of dataset {cell.dataset.name}"
    counts = asdict(record(Size, cell.dataset.hints["_size_"], where))
    for key, count in counts.items():
        require_count(f"{key} in {where}", count)
    for key in ("train_images", "test_images"):
        counts[key] = _count_or(cell.dataset.arguments.get(key), counts[key])
    return Size(**counts)


def _network(cell: Cell, size: Size) -> Tally | None:
    network = cell.method.arguments.get("network")
    if not isinstance(network, dict) or network.get("_target_") not in NETWORKS:
        return None
    settings = {key: value for key, value in network.items() if key != "_target_"}
    try:
        shape = (size.channels, cell.training.resolution, size.classes)
        return NETWORKS[network["_target_"]](*shape, **settings)
    except (TypeError, IndexError):  # the network itself refuses these, with a better message
        return None


def _count_or(value: Any, default: int) -> int:
    return value if isinstance(value, int) and value > 0 else default


def _conditions(counts: Any, named: dict[str, int], where: str) -> int:
    values: list[Any] = [named.get(x, x) if isinstance(x, str) else x for x in as_list(counts)]
    if any(not isinstance(value, int) or value < 1 for value in values):
        raise UserError(f"{where} must list whole numbers, classes or shortlist, not {counts}")
    return sum(values)
