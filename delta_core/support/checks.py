"""Range checks for the fields of a method's settings."""

import math


class CheckedSettings:
    """A base for frozen dataclasses, whose `__post_init__` calls these."""

    def require_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")

    def require_between(self, low: float, high: float, *names: str) -> None:
        for name in names:
            if not low <= getattr(self, name) <= high:
                limits = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                raise ValueError(f"{name} must be {limits}, not {getattr(self, name)}")

    def require_probability_or_none(self, name: str) -> None:
        if (value := getattr(self, name)) is not None:
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise ValueError(f"{name} must be a probability such as 0.12, not {value}")
            self.require_between(0, 1, name)

    def require_one_of(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in choices:
            raise ValueError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")


def check_head(width: int | None, blocks: int) -> None:
    if width is not None and not (isinstance(width, int) and width > 0 and width % 4 == 0):
        raise ValueError(f"head_width must be a positive multiple of 4, not {width}")
    if blocks < 0:
        raise ValueError(f"head_blocks must be at least 0, not {blocks}")
