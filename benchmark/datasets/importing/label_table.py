"""Finding the header of a label table, and which of its columns say what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.problems import MOST_IMAGES, Findings
from benchmark.datasets.importing.row_facts import EXCLUDED, UNREADABLE
from benchmark.datasets.importing.table_formats import MOST_TITLE_ROWS, Record, records_of
from benchmark.errors import UserError
from benchmark.support.files import csv_untext
from delta_core.data.label_text import LabelOptions

# Headings are compared without spaces or punctuation, with each of these groups in turn.
HEADINGS = {
    "file": (
        "file",
        "files filename filepath path image imagename imagepath",
        "imageid imagefile imagefilename img imgid imgname imgpath fname photo picture",
        "name",
        "id idcode",
    ),
    "label": (
        "label",
        "labels class classes category givenlabel noisylabel",
        "classname labelname categoryname candidates candidatelabels choice tag tags",
        "classid labelid categoryid target annotation species breed diagnosis",
        "given predicted",  # These are in the tables of `relabel` and `classify`.
    ),
    "split": ("split", "set subset"),
    "true_label": ("truelabel", "truelabels trueclass cleanlabel groundtruth"),
    "verified": ("verified",),
    "annotator": (
        "annotator annotatorid rater raterid worker workerid labeler labeller",
        "annotatorname ratername workername",
    ),
}
IS_VALID = "isvalid"  # fast.ai writes the split so.
A_VOTE = re.compile(
    r"(annotator|rater|worker|labell?er)(?!id$|.*(conf|score|time)).+"
    r"|(annotation|coder|vote|label|randomlabel)\d+"
)
# A heading with one of these words, such as worker1_id, only says something about a vote.
ABOUT_A_VOTE = re.compile(
    r"(id|name|email|comment|note|remark|count|date|second)s?|(agree|duration).*"
)
# NumPy wraps a long list over several lines.
A_LIST = re.compile(r"(array\()?\[[^\[\]]*\][^\[\]]*")
YES, NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", "na", "nan", ""}
BITS = YES | NO

Spellings = dict[str, list[list[str]]]


@dataclass(frozen=True, kw_only=True)
class TableOptions(LabelOptions):
    """With these a user also overrules the guesses about a table's columns and encoding."""

    file_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    encoding: str | None = None


class Row(NamedTuple):
    number: int  # Rows count from 1, as in a spreadsheet. Without a table it is 0.
    file: str
    label: str
    split: str = ""
    true_label: str = ""
    annotator: str = ""  # It is set if the row is one of several people's votes.
    group: str = ""
    verified: str = ""


def read_table(path: Path, options: TableOptions, findings: Findings) -> list[Row]:
    spellings = {role: [group.split() for group in groups] for role, groups in HEADINGS.items()}
    named = {
        "file": options.file_column,
        "label": options.label_column,
        "group": options.group_column,
    }
    spellings |= {role: [[_key(name)]] for role, name in named.items() if name}
    score = partial(_header_score, spellings=spellings)
    records = records_of(path, score, findings, options.encoding)
    numbered = list(enumerate(islice(records, 2 * MOST_IMAGES + MOST_TITLE_ROWS), start=1))
    early = [(number, cells) for number, cells in numbered[:MOST_TITLE_ROWS] if any(cells)]
    at, header = max(early, key=lambda row: score(row[1]), default=(0, []))
    if not score(header):
        raise _no_header(path, header)
    body = [(number, cells) for number, cells in numbered[at:] if any(cells) and cells != header]
    if len(body) > MOST_IMAGES or len(numbered) > 2 * MOST_IMAGES:
        raise UserError(f"{path} has more than the limit of {MOST_IMAGES:,} rows")
    if body and all(len(x) == len(header) + 1 and x[0].isdigit() and x[-1] for _, x in body):
        header = ["", *header]  # R's write.table gives its rows' names no heading.
    for _, cells in body:
        cells += [""] * (len(header) - len(cells))
    if {"split", "group", "verified"} <= set(header) and not options.group_column:
        spellings["group"] = [["group"]]  # Our tables have these. Elsewhere it may mean anything.
    columns = _columns(header, where := f"{path}, row {at}", spellings)
    for role in ("label", "group"):
        if named[role] and role not in columns:
            raise UserError(f"{where} has no column {named[role]}, only {', '.join(header)}")
    if {"inferred", "action", "reason"} <= set(header):
        body = _usable(body, header, columns, findings)
    if IS_VALID in columns:
        if 2 * sum(x[columns[IS_VALID]].casefold() in YES for _, x in body) > len(body):
            del columns[IS_VALID]  # It is mostly true, so it says which rows are sound.
        else:
            findings.note("read as the split, with true for val", [header[columns[IS_VALID]]])
    others = [index for index, name in enumerate(header) if name and index not in columns.values()]
    votes, one_hot = ([], []) if "label" in columns else _other_labels(header, body, others)
    if "label" not in columns and not (votes or one_hot):
        raise _no_header(path, header)
    findings.note(
        "columns that are not read", [header[x] for x in others if x not in votes + one_hot]
    )
    findings.note(
        "read as one-hot classes. If they are votes, call each annotator_NAME",
        [header[x] for x in one_hot],
    )

    rows, last_named = [], max(index for index, name in enumerate(header) if name)
    for number, cells in body:
        read = {name: csv_untext(cells[index]) for name, index in columns.items()}
        if "label" not in read:
            read["label"] = "|".join(header[x] for x in one_hot if cells[x].casefold() in YES)
        if (valid := read.pop(IS_VALID, None)) is not None:
            read["split"] = (
                "val" if valid.casefold() in YES else "" if valid.casefold() in NO else valid
            )
        row = Row(number, **read)
        if any(cells[last_named + 1 :]):
            what = "more cells than headings. Write a|b, and quote a name that holds the delimiter"
            findings.problem(what, number)
        elif odd := [x for x in one_hot if cells[x].casefold() not in BITS]:
            findings.problem(f"{header[odd[0]]} is {cells[odd[0]]!r}, and not 0 or 1", number)
        elif not "".join(row[1:]).isprintable() and any(map(_runs_over_lines, row[1:])):
            findings.problem("a cell runs over several lines. Is a quote left open?", number)
        elif not row.file:
            findings.problem("no file is named", number)
        else:
            voted = [row._replace(label=cells[x], annotator=header[x]) for x in votes if cells[x]]
            rows += voted or [row]
    return rows


def _usable(
    body: list[tuple[int, Record]], header: Record, columns: dict[str, int], findings: Findings
) -> list[tuple[int, Record]]:
    """The table of `relabel` also lists the images that it has left out."""
    if "label" in columns and header[columns["label"]] == "given":
        findings.notes.append("the column `given` is read. For the fixes, use `delta-bench apply`.")
    reason, reasons = header.index("reason"), (UNREADABLE, EXCLUDED)
    unusable = [cells[columns["file"]] for _, cells in body if cells[reason] in reasons]
    findings.note("left out, as they were unreadable or excluded", unusable)
    return [(number, cells) for number, cells in body if cells[reason] not in reasons]


def _runs_over_lines(cell: str) -> bool:
    return ("\n" in cell or "\r" in cell) and not A_LIST.fullmatch(cell)


def _header_score(cells: Record, spellings: Spellings) -> int:
    """A header names a column of files, and a better one also names a column of labels."""
    keys = set(map(_key, cells))
    has_file, has_label = (any(map(keys.intersection, spellings[x])) for x in ("file", "label"))
    return 1 + has_label if has_file and len(cells) > 1 else 0


def _no_header(path: Path, cells: Record) -> UserError:
    return UserError(
        f"{path} has no header row with a column of files and one of labels. It has "
        f"{', '.join(cells)[:200]!r}.\nCall them `file` and `label`, or name them: "
        "dataset.file_column=NAME dataset.label_column=NAME\n"
        "If each person's labels have a column, call each annotator_NAME."
    )


def _columns(header: Record, where: str, spellings: Spellings) -> dict[str, int]:
    keys, columns = list(map(_key, header)), dict[str, int]()
    for role, groups in spellings.items():
        free = [index for index in range(len(keys)) if index not in columns.values()]
        found = next(filter(None, ([x for x in free if keys[x] in group] for group in groups)), [])
        if found[1:] and role != "annotator":
            rivals = " and ".join(repr(header[index]) for index in found)
            raise UserError(f"{where}: {rivals} may each be `{role}`. Rename one.")
        columns |= {role: found[0]} if found else {}
    if "split" not in columns and IS_VALID in keys:
        columns[IS_VALID] = keys.index(IS_VALID)
    return columns


def _other_labels(
    header: Record, body: Sequence[tuple[int, Record]], others: list[int]
) -> tuple[list[int], list[int]]:
    """Return the columns that are each an annotator's, and those that are each a class's."""
    flags = [x for x in others if _are_bits([row[x].casefold() for _, row in body])]
    flags = [x for x in flags if not re.fullmatch(r"is(test|train|val|valid)", _key(header[x]))]
    votes = [x for x in others if A_VOTE.fullmatch(_key(header[x]))]
    votes = [x for x in votes if not any(map(ABOUT_A_VOTE.fullmatch, words(header[x])))]
    votes = [x for x in votes if not any(_extends(header[x], header[y]) for y in votes)]
    if (called := [x for x in votes if words(header[x])[-1:] in (["label"], ["class"])])[1:]:
        votes = called
    if votes[1:] and not all(x in flags and _key(header[x]).startswith("label") for x in votes):
        return votes, []
    return [], flags if flags[1:] else []


def _are_bits(cells: Sequence[str]) -> bool:
    """A few other values among zeros and ones are mistakes, which must not drop the class."""
    if not (odd := sum(cell not in BITS for cell in cells)):
        return any(cells)
    return 4 * odd <= len(cells) and not YES.isdisjoint(cells) and bool((NO - {""}) & set(cells))


def _extends(heading: str, numbered: str) -> bool:
    """For example, annotator_1_reason extends annotator_1, and annotator_10 does not."""
    return numbered[-1].isdigit() and bool(re.match(rf"{re.escape(numbered)}\W*[^\W\d]", heading))


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
