"""What a cell computes and writes, from its method's `_cost_` and its dataset's `_size_`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from benchmark.errors import UserError
from benchmark.planning.cell import Cell
from benchmark.planning.flops import NETWORKS, Tally
from benchmark.planning.settings import as_list, record, require_count

FORWARD_AND_BACKWARD = 3  # a backward pass costs two forward ones
FLOAT_BYTES = 4


@dataclass(frozen=True)
class Cost:
    """For one training image: the conditions that a denoiser runs on, or a classifier's passes.

    Each is a number, `classes`, or `shortlist`: its `top_k` if it has one, or else all classes.
    Or it is the name of one of the method's settings.
    """

    trained: list[int | str]  # with a gradient
    frozen: list[int | str] = field(default_factory=list)
    labelled: list[int | str] | None = None  # in place of `trained`, for a batch's labelled share
    networks: int = 2  # that a checkpoint holds
    optimised: int = 1  # of those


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
    named = {key: x for key, x in cell.method.arguments.items() if isinstance(x, int)}
    named |= {"classes": size.classes, "shortlist": min(top_k, size.classes)}
    trained, frozen = (_conditions(part, named, where) for part in (cost.trained, cost.frozen))
    labelled = trained if cost.labelled is None else _conditions(cost.labelled, named, where)
    batch_size = cell.training.batch_size
    reserved = int(cell.training.labelled_share * batch_size)
    trained_flop = reserved * tally.flop(labelled) + (batch_size - reserved) * tally.flop(trained)
    for key in ("networks", "optimised"):
        require_count(f"{key} in {where}", getattr(cost, key))
    # SGD keeps one number for each weight, and Adam two.
    moments = 1 if cell.method.arguments.get("optimiser") in ("sgd", "nesterov") else 2
    network_bytes = FLOAT_BYTES * tally.parameters

    e, held_out = cell.evaluation, (cell.val_per_class or 0) * size.classes
    per_class = e.samples_per_class or (held_out or size.train_images) // size.classes
    samples = per_class * min(e.classes or size.classes, size.classes)
    samples *= tally.generates
    classified = min(e.accuracy_images or size.test_images, held_out or size.test_images)
    sampling_flop = samples * (2 * e.sampler_steps - 1) * tally.flop(1)  # Heun's last is Euler's
    classifying_flop = (
        e.noise_levels * tally.flop(size.classes) if tally.generates else tally.flop(1)
    )
    image_bytes = size.channels * cell.training.resolution**2
    return Work(
        step_flop=FORWARD_AND_BACKWARD * trained_flop + batch_size * tally.flop(frozen),
        evaluation_flop=sampling_flop + classified * classifying_flop,
        weights_bytes=cost.networks * network_bytes,
        checkpoint_bytes=(cost.networks + moments * cost.optimised) * network_bytes,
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
    values = as_list(counts)
    if not all(x in named if isinstance(x, str) else isinstance(x, int) and x > 0 for x in values):
        raise UserError(
            f"{where} must list whole numbers, classes, shortlist or its settings, not {counts}"
        )
    return sum(named.get(value, value) for value in values)
