"""When two names are the same to a person."""

import re
import unicodedata
from decimal import Decimal


def tidied(text: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets hide spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def folded(text: str) -> str:
    return tidied(text).casefold()


def as_number(text: str) -> int | None:
    """pandas writes 3 as 3.0 once a column has a blank, and NumPy as 3.000e+00."""
    if not re.fullmatch(r"[+-]?[0-9]{1,18}(\.[0-9]{0,20})?([eE]\+0?[0-9])?", text):
        return None
    return int(value) if (value := Decimal(text)) == int(value) else None


def class_order(name: str) -> tuple[bool, int, str, str]:
    """Numbers by their value, then names by the alphabet."""
    number = as_number(name)
    return number is None, number or 0, name.casefold(), name
