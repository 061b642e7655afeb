"""When two names are the same to a person."""

import re
import unicodedata


def tidied(text: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets hide spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def folded(text: str) -> str:
    return tidied(text).casefold()


def as_number(text: str) -> int | None:
    """pandas writes 3 as 3.0 once a column has a blank."""
    match = re.fullmatch(r"([+-]?[0-9]{1,18})(\.0*)?", text)
    return int(match[1]) if match else None


def class_order(name: str) -> tuple[bool, int, str, str]:
    """Numbers by their value, then names by the alphabet."""
    number = as_number(name)
    return number is None, number or 0, name.casefold(), name
