"""Which columns of a table say what, for a file and for a DataFrame alike."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from delta_core.data.classes import folded
from delta_core.data.remarks import Remarks

Record: TypeAlias = list[str]
Spellings: TypeAlias = Mapping[str, Sequence[Collection[str]]]

# Headings are compared without spaces or punctuation, with each of these groups in turn.
_HEADINGS = {
    "file": (
        "file",
        "files filename filepath path image imagename imagepath",
        "imageid imagefile imagefilename img imgid imgname imgpath fname photo picture",
        "name",
        "id idcode",
        "url imageurl inputimageurl pixelvalues",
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
HEADINGS = {role: [group.split() for group in groups] for role, groups in _HEADINGS.items()}
A_VOTE = re.compile(
    r"(annotator|rater|worker|labell?er)(?!id$|.*(conf|score|time)).+"
    r"|(annotation|coder|vote|label|randomlabel)\d+"
)
# A heading with one of these words, such as worker1_id, only says something about a vote.
ABOUT_A_VOTE = re.compile(
    r"(id|name|email|comment|note|remark|count|date|second)s?|(agree|duration).*"
)
YES = {"1", "1.0", "true", "yes", "y", "x", "wahr", "vrai"}
NO = {"0", "0.0", "false", "no", "n", "na", "nan", "", "falsch", "faux"}
BITS = YES | NO
IF_VOTES = "If they are votes, call each annotator_NAME"


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def find_columns(header: Record, spellings: Spellings, remarks: Remarks) -> dict[str, int]:
    """Return the column of each role that has one. Two with equal claims raise a ValueError."""
    keys, columns = list(map(heading_key, header)), dict[str, int]()
    for role, groups in spellings.items():
        free = [index for index in range(len(keys)) if index not in columns.values()]
        found = next(filter(None, ([x for x in free if keys[x] in group] for group in groups)), [])
        if found[1:] and role != "annotator":
            rivals = " and ".join(repr(header[index]) for index in found)
            can_choose = role in ("file", "label") and keys.count(keys[found[0]]) == 1
            how = remarks.choosing(role, header[found[0]]) if can_choose else "Rename one"
            raise ValueError(f"{rivals} may each be `{role}`. {how}")
        columns |= {role: found[0]} if found else {}
    return columns


def other_labels(
    header: Record,
    body: Sequence[Record],
    others: Sequence[int],
    class_names: Collection[str] | None,
    remarks: Remarks,
) -> tuple[list[int], list[int]]:
    """Return those of the `others` that are each an annotator's, and those that are a class's."""
    flags = [x for x in others if _are_bits([row[x].casefold() for row in body])]
    flags = [
        x for x in flags if not re.fullmatch("is(test|train|val(id)?)", heading_key(header[x]))
    ]
    votes = [x for x in others if A_VOTE.fullmatch(heading_key(header[x]))]
    votes = [x for x in votes if not any(map(ABOUT_A_VOTE.fullmatch, words(header[x])))]
    votes = [x for x in votes if not any(_extends(header[x], header[y]) for y in votes)]
    if (called := [x for x in votes if words(header[x])[-1:] in (["label"], ["class"])])[1:]:
        votes = called
    if votes[1:] and not all(x in flags and words(header[x])[:1] == ["label"] for x in votes):
        return votes, []
    if not flags[1:]:
        return [], []
    marks = np.array([[row[x].casefold() in YES for x in flags] for row in body])
    is_class = _classes_among([header[x] for x in flags], marks, class_names or ())
    one_hot = [x for x, kept in zip(flags, is_class, strict=True) if kept]
    if class_names is None:
        named = ", ".join(header[x] for x in one_hot[:3])
        rivals = [x for x in others if x not in flags and _may_be_labels([y[x] for y in body])]
        require_classes(marks[:, is_class], f"the columns {named}", bool(rivals), remarks)
    remarks.note(f"read as one-hot classes. {IF_VOTES}", [header[x] for x in one_hot])
    return [], one_hot


def require_classes(marks: NDArray[np.bool_], what: str, has_rival: bool, remarks: Remarks) -> None:
    """Refuse 0/1 columns that behave as votes do, or as mere flags beside a column of labels.

    Voters mostly agree, so both full and empty rows are common. A mask has one way to be blank.
    """
    sizes = marks.sum(axis=1)
    empty, full = (sizes == 0).mean(), (sizes == marks.shape[1]).mean()
    are_votes = min(empty, full) > 0 and empty + full > 0.5
    if are_votes or (has_rival and empty > 0.25 and sizes.max() > 1):
        raise ValueError(
            f"{what} do not look like classes: {empty:.0%} of the rows have no 1, and others have "
            f"several. {IF_VOTES}. If they are classes, list them in "
            f"{remarks.setting('class_names')}."
            + f" If the labels are elsewhere: {remarks.choosing('label', 'NAME')}"
            * has_rival
        )


def _classes_among(
    headings: Record, marks: NDArray[np.bool_], class_names: Collection[str]
) -> NDArray[np.bool_]:
    """Tell classes from stray columns such as `blurry`, without which no row loses its label."""
    listed = np.isin(list(map(folded, headings)), list(map(folded, class_names)))
    labelled = marks.any(axis=1)
    if listed.sum() > 1:
        return listed | marks[~marks[:, listed].any(axis=1)].any(axis=0)
    if len(class_names) == len(headings):
        return listed | True
    kept = np.array([words(x)[:1] not in (["is"], ["has"]) for x in headings])
    if 1 < kept.sum() < len(kept) and marks[labelled][:, kept].any(axis=1).all():
        return kept
    # Drop what meets the most other columns, until the rest are strictly one-hot.
    counts, kept = marks.astype(np.float32), np.ones(len(headings), bool)
    together = (counts.T @ counts) * ~np.eye(len(headings), dtype=bool)
    while (met := (together[:, kept] > 0).sum(axis=1) * kept).any():
        kept[np.lexsort((together[:, kept].sum(axis=1), met))[-1]] = False
    are_strays = ((together[~kept][:, kept] > 0).sum(axis=1) > 1).all()
    return kept if are_strays and marks[labelled][:, kept].any(axis=1).all() else kept | True


def _may_be_labels(cells: Sequence[str]) -> bool:
    return 1 < len(set(cells)) <= len(cells) / 2 and not {x.casefold() for x in cells} <= BITS


def _are_bits(cells: Sequence[str]) -> bool:
    """A few other values among zeros and ones are mistakes, which must not drop the class."""
    if not (odd := sum(cell not in BITS for cell in cells)):
        return any(cells)
    return 4 * odd <= len(cells) and not YES.isdisjoint(cells) and bool((NO - {""}) & set(cells))


def _extends(heading: str, numbered: str) -> bool:
    """For example, annotator_1_reason extends annotator_1, and annotator_10 does not."""
    return numbered[-1].isdigit() and bool(re.match(rf"{re.escape(numbered)}\W*[^\W\d]", heading))
