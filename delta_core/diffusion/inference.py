"""The settings of sampling and classifying. A planner can read them without torch."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Inference:
    """How a trained method samples and classifies.

    The classifier's `schedule` of noise levels is the paper's "equal_mass", Chen's "uniform" or
    our "adaptive", which drops a class once it trails by `standard_errors`. The `sampler` is the
    paper's "heun", at two passes a step, or "ipndm", at one.
    """

    sampler_steps: int = 18
    noise_levels: int = 16
    interval_length: float = 6.4
    seed: int = 0
    schedule: str = "equal_mass"
    input_sigma: float = 0.0  # The images to classify already hold this much noise.
    standard_errors: float = 1.5
    sampler: str = "heun"
    guidance: float = 1.0  # It weighs the class against the mixture of all, and 1 is none.
    guidance_interval: tuple[float, float] | None = None  # Only these noise levels are guided.
    clamp: bool = True  # Clamping samples to [-1, 1] suits pixels, and not latents.

    def __post_init__(self) -> None:
        if not 0 <= self.guidance < math.inf:
            raise ValueError(f"guidance must be at least 0, and 1 is none; not {self.guidance}")
        ends = self.guidance_interval
        if ends is not None and not (len(ends) == 2 and 0 <= ends[0] < ends[1]):
            raise ValueError(f"guidance_interval must be a lower and a higher sigma, not {ends}")
