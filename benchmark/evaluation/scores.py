"""All that an evaluation finds, on its way to the run's folder."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Scores:
    metrics: dict[str, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    sample_grid: dict[str, Any] | None = None
    samples_png: bytes | None = None
    exhibits: dict[str, dict[str, Any]] = field(default_factory=dict)
    other_pngs: dict[str, bytes] = field(default_factory=dict)  # Each is under its file's name.
    study: dict[str, Any] = field(default_factory=dict)
    predictions: str = ""  # These are the test images' class indices, with spaces between them.
    weights_sha256: str = ""
    seconds: float = 0.0
