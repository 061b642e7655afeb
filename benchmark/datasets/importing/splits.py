"""Drawing a test split that keeps each group whole, and checking the user's own for copies."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from benchmark.datasets.importing.labels import UNKNOWN, Entry
from benchmark.datasets.importing.problems import Findings
from benchmark.errors import UserError
from delta_core.data.looks import Looks
from delta_core.data.neighbours import Indices

CORRUPTED_TEST_SHARE = 0.2


def with_test_share(
    entries: list[Entry], groups: Indices, looks: Looks, share: float | None, to_corrupt: bool
) -> list[Entry]:
    """Hold out a share of each class's groups. A group with no label stays in."""
    if any(entry.split != "train" for entry in entries):
        if share:
            raise UserError("dataset.test_share is for data that has no test split of its own")
        return entries
    if not (share := CORRUPTED_TEST_SHARE * to_corrupt if share is None else share):
        return entries
    by_class = defaultdict(list)
    # The order of the digests is as good as random, and does not depend on the files' names.
    for group in sorted(_rows_by(groups.tolist()), key=lambda x: looks.digests[x[0]].tobytes()):
        labels = ((entries[row].true,) if to_corrupt else entries[row].given for row in group)
        if label := next(filter(None, labels), None):
            by_class[label[0]].append(group)
    taken = [x for each in by_class.values() for x in each[: round(share * len(each))]]
    held = {row for group in taken for row in group}
    return [x._replace(split="test") if row in held else x for row, x in enumerate(entries)]


def check_copies(entries: list[Entry], groups: Indices, looks: Looks, findings: Findings) -> None:
    differing, leaks = [], []
    for rows in _rows_by(digest.tobytes() for digest in looks.digests):
        first, *others = (entries[row] for row in rows)
        where = f" in row {first.row}" if first.row else ""
        for other in others:
            same = f"{other.file} is the same image as {first.file}{where}"
            if other.split != first.split:
                findings.problem(f"{same}, so train and test overlap", other.row)
            elif UNKNOWN != other.true != first.true != UNKNOWN:
                findings.problem(f"{same}, with another true label", other.row)
            elif other.given != first.given:
                differing.append(f"{first.file} = {other.file}")
    findings.note("kept, though they are the same image with different labels", differing)
    for entry, row in zip(entries, groups.tolist(), strict=True):
        if entry.split != entries[row].split:
            leaks.append(f"{entries[row].file} and {entry.file}")
    findings.note("copies or one group in both train and test, which flatters the scores", leaks)


def _rows_by(keys: Iterable[Hashable]) -> Iterable[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows.values()
