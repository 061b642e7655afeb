"""What all pictures share: their style, and their bytes, which hold no date."""

import io
from contextlib import AbstractContextManager

from matplotlib import rc_context
from matplotlib.figure import Figure

DOTS_PER_INCH = 120
MAKER = "delta-bench"


def styled() -> AbstractContextManager[None]:
    """Labels are users' text, so a $ starts no formula. Publishers ask for fonts of type 42."""
    return rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})


def png(figure: Figure) -> bytes:
    with styled():
        figure.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": MAKER})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    with styled():
        about = {"Creator": MAKER, "Producer": None, "CreationDate": None}
        figure.savefig(buffer := io.BytesIO(), format="pdf", metadata=about)
    return buffer.getvalue()
