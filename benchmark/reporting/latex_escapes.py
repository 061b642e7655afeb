"""Escaping any text, so that pdflatex sets it as text with its default fonts."""

import re
import unicodedata

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi "
    "Psi Omega"
)
_IN_MATH = dict(zip("αβγδεζηθικλμνξοπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True))
_IN_MATH |= {"±": "pm", "↓": "downarrow", "↑": "uparrow", "→": "to", "≤": "leq", "≥": "geq"}
_IN_MATH |= {"\N{MULTIPLICATION SIGN}": "times", "\N{MICRO SIGN}": "mu", "…": "ldots"}
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # These are special after \\.
    **{character: f"$\\{name}$" for character, name in _IN_MATH.items()},
    "\N{GREEK SMALL LETTER OMICRON}": "$o$",  # TeX has no command for it.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "•": r"$\bullet$",
    "◦": r"$\circ$",
}
_ALSO_IN_THE_FONTS = "ßæÆøØłŁœŒ\u2013\u2014\u2018\u2019\u201c\u201d"
_LAST_ACCENTED, _OGONEK = "ž", "\N{COMBINING OGONEK}"


def latex_text(text: str) -> str:
    escaped = "".join(_ESCAPES.get(character, character) for character in spelt_out(text))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def spelt_out(text: str) -> str:
    """Put the text on one line. A character that would stop pdflatex becomes its code."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    spelt = "".join(x if _is_settable(x) else f"(U+{ord(x):04X})" for x in text)
    return spelt.replace(")(U+", ") (U+")  # A line may break between two codes.


def _is_settable(character: str) -> bool:
    if character in _ESCAPES or character in _ALSO_IN_THE_FONTS:
        return True
    parts = unicodedata.normalize("NFD", character)
    return character <= _LAST_ACCENTED and " " <= parts[0] <= "~" and _OGONEK not in parts
