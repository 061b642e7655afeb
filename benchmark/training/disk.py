"""Whether a cell's files will fit, known before it starts."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError
from benchmark.files import nearest_existing
from benchmark.runs.folder import RunFolder
from benchmark.training.checkpoints import KEPT, newest_first
from benchmark.units import size_text
from delta_core import DiffusionMethod, Method

OPTIMISER_COPIES = 2  # Adam's two moments, for each trained weight


@dataclass(frozen=True)
class DiskNeed:
    kept_bytes: int  # that a finished cell adds to what its folder holds now
    working_bytes: int  # more while it runs: checkpoints with optimisers' state, or its samples


def disk_need(folder: RunFolder, method: Method, data: ImageSet) -> DiskNeed:
    trained = sum(x.nbytes for x in method.parameters() if x.requires_grad)
    weights = sum(x.nbytes for x in method.state_dict().values())
    checkpoint = weights + OPTIMISER_COPIES * trained
    per_class = folder.cell.evaluation.samples_per_class
    count = per_class * data.num_classes if per_class else len(data.train)
    samples = count * math.prod(data.image_shape) if method.can_sample else 0
    if folder.was_evaluated():  # trained already, and only to be evaluated anew
        return DiskNeed(0, samples)
    lacking = max(0, KEPT - len(newest_first(folder.path)))
    peak = lacking * checkpoint + max(checkpoint, samples)  # a new one comes before an old one goes
    exported = method.teacher.parameters() if isinstance(method, DiffusionMethod) else ()
    return DiskNeed(weights + sum(x.nbytes for x in exported), peak - weights)


def check_disk(results_dir: Path, needs: Sequence[DiskNeed], at_once: int = 1) -> None:
    working = sorted((need.working_bytes for need in needs), reverse=True)[:at_once]
    needed = sum(need.kept_bytes for need in needs) + sum(working)
    if (free := shutil.disk_usage(nearest_existing(results_dir)).free) < needed:
        raise UserError(
            f"checkpoints and samples will take about {size_text(needed)} in {results_dir}, "
            f"which has {size_text(free)} free.\n"
            "Free some, run fewer cells (or fewer at once: max_jobs), or name another results_dir."
        )
