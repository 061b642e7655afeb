"""Labels and splits where no table is named: from the sub-folders, or from metadata files."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.label_table import Row, TableOptions, read_table
from benchmark.datasets.importing.problems import Findings, printable
from delta_core.data.classes import folded, tidied
from delta_core.data.columns import words
from delta_core.data.label_text import UNLABELLED

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
SPLITS = {
    **dict.fromkeys(["", "train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
}
# These count only where the usual names find no splits.
RARER_SPLITS = {
    **dict.fromkeys(["trainval", "训练集"], "train"),
    **dict.fromkeys(["holdout", "测试集"], "test"),
    **dict.fromkeys(["eval", "evaluation", "验证集"], "val"),
}


def rows_of_folder(listing: Listing, options: TableOptions, findings: Findings) -> list[Row]:
    """Folders of classes win over metadata files, which may only hold captions."""
    by_folders = Findings(findings.heading)
    rows = _in_sub_folders(listing, options.class_names or (), by_folders)
    tables = sorted(name for name in listing.others if name.rpartition("/")[2] in METADATA)
    classes = {row.label for row in rows} - {""}
    has_classes = len(classes) > 1 and not all(map(_split_of, classes))
    if not tables and "dataset.json" in listing.others:  # EDM's folders, such as 00000, are shards.
        tables = ["dataset.json"]
        has_classes &= not all(re.fullmatch(r"\d{5}", name) for name in classes)
    if not tables or (has_classes and not options.label_column):
        findings.note("not read, unless you write dataset.label_column=NAME", tables)
        findings.notes += by_folders.notes
        return rows
    found = []
    for table in tables:
        folder = table.rpartition("/")[0]
        for row in read_table(listing.root / table, options, findings, listing):
            file = f"{folder}/{row.file}".lstrip("/")
            split = row.split or next(filter(None, map(_split_of, file.split("/")[:-1])), "")
            found.append(row._replace(file=file, split=split))
    return found


def _in_sub_folders(
    listing: Listing, class_names: Collection[str], findings: Findings
) -> list[Row]:
    """Read class/image or split/class/image. Deeper folders, as in Tiny ImageNet, are ignored."""
    paths = _undoubled([name.split("/") for name in listing.images])
    inside = defaultdict(set)
    for parts in (parts for parts in paths if parts[2:]):
        inside[parts[0]].add(parts[1])
    splits = _splits(inside, {x[0] for x in paths if x[1:]})
    if not splits and _shared(inside.values()):
        what = "read as classes, though they have the same sub-folders. If they are splits"
        findings.note(f"{what}, call them train and test", sorted(inside))
    rows, loose = [], []
    for name, parts in zip(listing.images, paths, strict=True):
        split, below = (splits.get(parts[0]), parts[1:]) if splits else ("train", parts)
        if split and (below[1:] or split != "train"):
            rows.append(Row(0, name, tidied(printable(below[0])) if below[1:] else "", split))
        elif splits and UNLABELLED.fullmatch(parts[0]):
            rows.append(Row(0, name, "", "train"))
        else:
            loose.append(name)
    trained = {row.label for row in rows if row.split == "train"}
    spelt = {folded(label): label for label in sorted(trained)}
    read = {x: x if x in trained else spelt.get(folded(x), x) for x in {row.label for row in rows}}
    for label in read.keys() - set(class_names):
        if UNLABELLED.fullmatch(label) or (folded(label) == "images" and label not in trained):
            read[label] = ""
    tops = sorted(set(read.values()) - {""})
    findings.note("read as classes, not as splits", [top for top in tops if _split_of(top)])
    findings.note("left out, as they lie in no split's or class's folder", loose)
    findings.note("left out, as their suffix is not an image's", sorted(listing.others))
    return [row._replace(label=read[row.label]) for row in rows]


def _undoubled(paths: list[list[str]]) -> list[list[str]]:
    """Drop a top folder that holds only its namesake, as unzipping makes seg_train/seg_train/."""
    single = {parts[0] for parts in paths if not parts[2:] or parts[1] != parts[0]}
    return [parts if parts[0] in single else parts[1:] for parts in paths]


def _shared(insides: Collection[set[str]]) -> bool:
    """Say whether the folders all have two sub-folders in common, as splits have classes."""
    return len(insides) > 1 and len(set.intersection(*insides)) > 1


def _splits(inside: Mapping[str, set[str]], all_tops: set[str]) -> dict[str, str | None]:
    """Return each top folder's split, or nothing if they are classes."""
    for split_of in (_split_of, _split_within):
        splits = {top: split_of(top) for top in inside if not UNLABELLED.fullmatch(top)}
        named = set(splits.values())
        # Beside `car`, `train` is a class, and so is `freight_train`.
        if split_of is _split_within and not _are_alike(inside, [x for x in splits if splits[x]]):
            break  # bullet_train and test_tube are classes.
        is_alone = split_of is _split_of and named == {"train"}
        if is_alone or ("train" in named and named - {"train", None}):
            return {top: split_of(top) for top in all_tops}
    return {}


def _are_alike(inside: Mapping[str, set[str]], tops: Collection[str]) -> bool:
    """Say whether the names differ only in the split, or they hold the same classes."""
    return len(set(map(_rest, tops))) < 2 or _shared([inside[top] for top in tops])


def _split_of(folder: str) -> str | None:
    return SPLITS.get(re.sub(r"(?<=.)[ _-]?(set|data|images)$", "", folded(folder)))


def _split_within(folder: str) -> str | None:
    """Find the split in a longer name, such as seg_train or Train2017."""
    found = {SPLITS[word] for word in words(folder) if word in SPLITS}
    return found.pop() if len(found) == 1 else RARER_SPLITS.get(folded(folder))


def _rest(folder: str) -> str:
    return " ".join(x for x in words(folder) if x not in (*SPLITS, "set", "data", "images"))
