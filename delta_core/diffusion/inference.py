"""The settings of sampling and classifying. A planner can read them without torch."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Inference:
    """How a trained method samples and classifies."""

    sampler_steps: int = 18
    noise_levels: int = 16
    interval_length: float = 6.4
    seed: int = 0
    schedule: str = "equal_mass"  # of noise levels: the paper's, Chen's "uniform", our "adaptive"
    input_sigma: float = 0.0  # the noise that the images to classify already hold
    standard_errors: float = 1.5  # by which a class must trail for "adaptive" to drop it
    sampler: str = "heun"  # the paper's, at two passes a step, or "ipndm", at one
    guidance: float = 1.0  # the weight of the class against the mixture of all; 1 is none
    guidance_interval: tuple[float, float] | None = None  # the only noise levels that are guided
    clamp: bool = True  # samples to [-1, 1], which suits pixels and not latents

    def __post_init__(self) -> None:
        if not 0 <= self.guidance < math.inf:
            raise ValueError(f"guidance must be at least 0, and 1 is none; not {self.guidance}")
        ends = self.guidance_interval
        if ends is not None and not (len(ends) == 2 and 0 <= ends[0] < ends[1]):
            raise ValueError(f"guidance_interval must be a lower and a higher sigma, not {ends}")
