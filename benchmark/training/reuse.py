"""Taking over the weights of a finished cell, where a stage would only train them again."""

import logging
from pathlib import Path

from benchmark.planning.cell import Cell
from benchmark.runs.folder import RunFolder
from benchmark.tensor_files import DamagedFileError, load_tensors
from benchmark.training.checkpoints import FORMAT, Bookmark, newest_first
from benchmark.training.runtime import Runtime
from delta_core import Method

log = logging.getLogger(__name__)


def take_over(method: Method, twin: Cell, results_dir: Path, runtime: Runtime) -> Bookmark | None:
    """The twin's bookmark, if `method` now has its last weights. Its folder is only read."""
    try:
        tensors, info = load_tensors(newest_first(RunFolder(results_dir, twin).path)[0])
    except (IndexError, OSError, DamagedFileError):
        return None
    if info["format"] != FORMAT or info["bookmark"]["step"] != twin.training.steps:
        return None
    mark = Bookmark(**info["bookmark"] | {"runtime": Runtime(**info["bookmark"]["runtime"])})
    if mark.runtime.precision != runtime.precision:
        log.info("%s is in %s, so its weights are not reused", twin.title, mark.runtime.precision)
        return None
    ours, theirs = method.state_dict(), {k.removeprefix("method."): x for k, x in tensors.items()}
    # A buffer that is still empty takes any shape.
    if not all(k in ours and ours[k].shape in (x.shape, (0,)) for k, x in theirs.items()):
        return None
    method.load_state_dict(ours | theirs)
    log.info("Reusing the weights of %s", twin.title)
    return mark
