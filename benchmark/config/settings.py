"""Checking and changing nested settings, and a profile's settings of training and evaluation."""

import copy
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from benchmark.errors import UserError, unknown
from delta_core.diffusion.inference import Inference

CHEN_LEVELS = 124
ADAPTIVE_LEVELS = 64  # The adaptive classifier uses at most this many.
ADAPTIVE_COST = 6  # This guesses its cost on usual data, in levels for every class.
LEVEL_COUNTS = (1, 2, 4, 8, 16, 32)  # These are Figure 1(a)'s.
INPUT_SIGMAS = (0.0, 0.5, 1.0)
SCHEDULES = ("uniform", "equal_mass")
SAMPLING = ("sampler", "sampler_steps", "guidance", "guidance_interval")
SINGLE_LEVELS = 21  # Figure 1(b) spreads these over the sampler's whole range.
MOST_SAMPLE_VALUES = 2**28  # The samples and their noise are in memory, and then take 1.3 GB.
FIGURE_IMAGES = 2000  # evaluation.accuracy_images overrides this.

Record = TypeVar("Record")
BUDGET = ("steps", "batch_size", "labelled_share")  # A method's recipe may have its own.
_RESOLVED: dict[str, Any] = {}  # A report plans each cell many times, so this is a cache.


def levels_tried(study: str | None, noise_levels: int) -> int:
    """Count the noise levels that are tried for each class of each image."""
    if study == "schedules":
        return CHEN_LEVELS + noise_levels + ADAPTIVE_COST
    if study == "noise_levels":
        curves = len(SCHEDULES) * len(INPUT_SIGMAS) * sum(LEVEL_COUNTS)
        return curves + SINGLE_LEVELS + noise_levels + 2
    return noise_levels


def as_list(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return [] if value is None else value if isinstance(value, list) else [value]


def as_names(value: Any) -> list[str]:
    return list(dict.fromkeys(str(item) for item in as_list(value)))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def assign(tree: dict[str, Any], dotted_key: str, value: Any) -> None:
    *parents, leaf = dotted_key.split(".")
    for parent in parents:
        tree = tree[parent]
    tree[leaf] = value


def resolved(tree: dict[str, Any]) -> dict[str, Any]:
    """Return a copy with each ${...} filled in."""
    asking = " ".join(x for x in map(repr, tree.items()) if "${" in x or "???" in x)
    if not asking:
        return copy.deepcopy(tree)
    # OmegaConf is slow, so it gets only the parts that are named, and the resolvers' dataset.
    needed = {key: x for key, x in tree.items() if str(key) in asking or key == "dataset"}
    if (text := repr(needed)) not in _RESOLVED or "oc.env" in text:
        try:
            config = OmegaConf.create(needed)
            _RESOLVED[text] = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            why = str(error).splitlines()[0]
            raise UserError(f"cannot resolve {error.full_key}: {why}") from error
    return copy.deepcopy(tree | _RESOLVED[text])


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, and other values replace. OmegaConf.merge would double a report's time."""
    result = copy.deepcopy(dict(base))
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        elif value != "???" or key not in base:
            result[key] = copy.deepcopy(value)
    return result


def coerce(default: Any, key: str, value: Any) -> Any:
    """Convert `value` to the type of `default`, so that steps=2e3 and steps=2000 are one cell."""
    number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if default is None:
        return int(value) if number and value == int(value) else value
    if isinstance(default, bool):
        wanted, fits = "true or false", isinstance(value, bool)
    elif isinstance(default, int):
        wanted, fits = "a whole number", number and value == int(value)
    elif isinstance(default, float):
        wanted, fits = "a number", number
    elif isinstance(default, list):
        wanted, fits = "a list such as [1,2]", isinstance(value, list)
    else:
        wanted, fits = "one word", isinstance(value, str)
    if not fits:
        raise UserError(f"{key} must be {wanted}, not {value}")
    return type(default)(value)


def record(kind: type[Record], values: Any, where: str) -> Record:
    """Build the dataclass `kind` from a file's `values`, and name any unknown or missing key.

    Where a field is a list of names, the file may give one name alone.
    """
    known = {one.name: one for one in fields(kind)}  # type: ignore[arg-type]
    require_lines(where, values)
    for key in values:
        if key not in known:
            raise unknown(f"key in {where}:", str(key), known)
        if known[key].type == dict[str, Any]:
            require_lines(f"`{key}` of {where}", values[key])
    for key, one in known.items():
        if key not in values and one.default is MISSING and one.default_factory is MISSING:
            raise UserError(f"{where} lacks `{key}`")
    names = {key: as_names(x) for key, x in values.items() if known[key].type == list[str]}
    return kind(**values | names)


def home_expanded(text: str) -> Path:
    """As in a shell, ~name stays as it is where there is no such user."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises there)


def require_lines(where: str, value: Any) -> None:
    if not isinstance(value, dict):
        raise UserError(f"{where} must hold `key: value` lines, not {value!r}")


def require_count(key: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise UserError(f"{key} must be a whole number of at least {least}, not {value!r}")


def require_choice(key: str, value: Any, *choices: str) -> None:
    if value not in choices:
        raise UserError(f"{key} must be one of {', '.join(choices)}, not {value}")


def check_sampling(values: Mapping[str, Any], prefix: str = "") -> None:
    """Check the `SAMPLING` settings of a cell's evaluation, or of the command `sample`."""
    sampler, steps, guidance, ends = (values[key] for key in SAMPLING)
    require_count(f"{prefix}sampler_steps", steps, least=2)
    require_choice(f"{prefix}sampler", sampler, "heun", "ipndm")
    if coerce(0.0, f"{prefix}guidance", guidance) < 0:
        raise UserError(f"{prefix}guidance cannot be negative. A weight of 1 is no guidance.")
    if ends is not None:
        key = f"{prefix}guidance_interval"
        levels = [coerce(0.0, f"each end of {key}", end) for end in as_list(ends)]
        if len(levels) != 2 or not 0 <= levels[0] < levels[1]:
            raise UserError(f"{key} must be a lower and a higher noise level, such as [0.3,5]")
        if guidance == 1:
            raise UserError(f"{key} goes with {prefix}guidance=WEIGHT")


@dataclass(frozen=True)
class SpaceSettings:
    """They describe a frozen encoder's features, which take the place of pixels."""

    encoder: str
    side: int
    dims: int
    rms: float

    def __post_init__(self) -> None:
        require_count("space.side", self.side, least=4)
        require_count("space.dims", self.dims, least=2)
        if coerce(0.0, "space.rms", self.rms) <= 0:
            raise UserError(f"space.rms must be positive, not {self.rms}")

    @property
    def shape(self) -> tuple[int, ...]:
        return 1, 1, self.dims


@dataclass(frozen=True)
class Training:
    steps: int
    batch_size: int
    labelled_share: float
    resolution: int
    split: str
    space: SpaceSettings | None = None  # Without one, methods work on pixels,
    autoencoder: str | None = None  # or on this model's latents.

    @classmethod
    def read(cls, values: Mapping[str, Any], where: str) -> "Training":
        if (space := values.get("space")) is not None:
            space = record(SpaceSettings, space, f"`space` in {where}")
        return record(cls, {**values, "space": space}, where)

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        require_count("batch_size", self.batch_size)
        require_count("resolution", self.resolution, least=4)
        require_choice("split", self.split, "test", "val")
        if not 0 <= self.labelled_share < 1:
            raise UserError(f"labelled_share must be in [0, 1), not {self.labelled_share}")


@dataclass(frozen=True)
class Evaluation:
    """This says how a method is scored. sweeps/profile/quick.yaml explains each setting."""

    samples_per_class: int | None
    k: int
    sampler_steps: int
    noise_levels: int
    interval_length: float
    judge: str = "convolutional"
    classes: int | None = None
    accuracy_images: int | None = None
    schedule: str = Inference.schedule
    input_sigma: float = Inference.input_sigma
    study: str | None = None
    standard_errors: float = Inference.standard_errors
    judge_encoder: str | None = None
    judge_side: int = 224
    judge_images: int | None = None
    sampler: str = Inference.sampler
    guidance: float = Inference.guidance
    guidance_interval: list[float] | None = None
    likelihood: bool = False
    renderer: dict[str, str] | None = None  # This gives its run's `folder` and `evaluation_id`.

    @property
    def is_guided(self) -> bool:
        return self.guidance != 1

    @property
    def sampler_calls(self) -> int:
        """Count the calls for one sample. The last step of Heun's sampler is Euler's."""
        return self.sampler_steps if self.sampler == "ipndm" else 2 * self.sampler_steps - 1

    def samples_for(self, real_images: int, classes: int, image_values: int) -> int:
        """Count a class's samples. By default there are as many as fit, up to the real images."""
        most = min(real_images, MOST_SAMPLE_VALUES // image_values)
        return self.samples_per_class or max(2, most // classes)

    @property
    def most_images(self) -> int | None:
        return self.accuracy_images or (FIGURE_IMAGES if self.study == "noise_levels" else None)

    def __post_init__(self) -> None:
        require_choice("evaluation.schedule", self.schedule, *SCHEDULES, "adaptive")
        if self.study is not None:
            require_choice("evaluation.study", self.study, "schedules", "noise_levels")
            scheduled = self.schedule != Inference.schedule
            if scheduled or (self.input_sigma and self.study == "noise_levels"):
                raise UserError(f"study {self.study} varies the classifier's settings itself")
        if coerce(0.0, "evaluation.standard_errors", self.standard_errors) <= 0:
            raise UserError("evaluation.standard_errors must be positive")
        adaptive = self.schedule == "adaptive" or self.study == "schedules"
        if self.standard_errors != Inference.standard_errors and not adaptive:
            raise UserError("evaluation.standard_errors goes with evaluation.schedule=adaptive")
        end = min(3.0, self.interval_length)
        if (
            self.input_sigma
            and not 0 < coerce(0.0, "evaluation.input_sigma", self.input_sigma) < end
        ):
            raise UserError(f"evaluation.input_sigma must be at least 0 and below {end:g}")
        require_choice("evaluation.judge", self.judge, "convolutional", "linear")
        if self.judge_encoder is not None and self.judge != "linear":
            raise UserError("evaluation.judge_encoder goes with evaluation.judge=linear")
        for key in ("classes", "accuracy_images", "judge_images"):
            if getattr(self, key) is not None:
                require_count(f"evaluation.{key}", getattr(self, key))
        if self.samples_per_class is not None:
            require_count("evaluation.samples_per_class", self.samples_per_class, least=2)
        for key in ("k", "judge_side", "noise_levels"):
            require_count(f"evaluation.{key}", getattr(self, key))
        check_sampling(vars(self), "evaluation.")
        coerce(True, "evaluation.likelihood", self.likelihood)
        if not self.interval_length > 0:
            raise UserError(f"evaluation.interval_length must be positive: {self.interval_length}")
