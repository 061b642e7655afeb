"""The errors that a command reports in a line or two, with no traceback."""

import difflib
import errno
import re
from collections.abc import Iterable

_NO_SPACE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# gloo raises a plain RuntimeError, so only its words tell.
_CLOSED_BY_PEER = re.compile(r"gloo.*(by peer|Broken pipe)|ncclRemoteError", re.DOTALL)
LESS_MEMORY = "Lower workers or micro_batch, or if it was evaluating, evaluation.samples_per_class."
DIVERGED = "Try a lower learning rate."  # A search knows such a failure by these words.
LOST_RANK = "another of the cell's processes has ended. The same command carries on."


class UserError(Exception):
    """Something that the user can fix. The message names the cause and the fix."""


class UnavailableError(UserError):
    """A dataset's or an extractor's file is not on this machine, and cannot be downloaded."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    choices = sorted(set(known))
    close = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close else ""
    return UserError(f"unknown {what} '{name}'.{hint}\nChoose from: {', '.join(choices)}")


def explain(error: BaseException) -> str | None:
    """Word an error that is the user's or the machine's. For a fault in code, return None."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in _NO_SPACE:
        where = f" for {error.filename}" if error.filename else ""
        return (
            f"no disk space{where} ({error.strerror}).\nFree some and run the same command again: "
            "finished results and the last checkpoint are intact."
        )
    if type(error).__name__ == "OutOfMemoryError":  # Naming torch's class would import torch.
        return f"the GPU is out of memory.\n{LESS_MEMORY}"
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        return f"this machine is out of memory.\n{LESS_MEMORY}"
    if isinstance(error, RuntimeError) and _CLOSED_BY_PEER.search(str(error)):
        return LOST_RANK
    if isinstance(error, OSError) and error.filename:
        return f"cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
    return None


def reason(error: BaseException) -> str:
    """Word any error in one line."""
    return " ".join((explain(error) or f"{type(error).__name__}: {error}").split())
