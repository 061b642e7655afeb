"""Turning findings and a person's decisions into a corrected dataset. No original is changed."""

import json
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from benchmark.datasets.importing.decisions import Decision, read_decisions, rows_with
from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.problems import Findings, printable
from benchmark.datasets.importing.row_facts import EXCLUDED, UNREADABLE
from benchmark.errors import UserError
from benchmark.support.files import class_folders, csv_of, partial_beside, write_atomically
from delta_core.data.columns import YES

COLUMNS = ("file", "label", "split", "group", "verified")
CHANGES = ("file", "before", "after", "why")
TABLE, CHANGES_TABLE, TREE = "labels.csv", "changes.csv", "images"
TASKS, TASKS_INTERFACE = "label_studio.json", "label_studio.xml"
UNLABELLED = "unlabeled"


@dataclass(frozen=True)
class Image:
    """`label` is the corrected one, or None if the image is left out. `why` explains a change."""

    file: str
    given: str
    label: str | None
    inferred: str
    split: str
    group: str
    verified: bool
    open_reason: str  # This is set if it has a finding that is neither a fix nor decided.
    why: str = "decided"


@dataclass(frozen=True)
class Corrected:
    images: list[Image]
    class_names: list[str]

    @property
    def kept(self) -> list[Image]:
        return [image for image in self.images if image.label is not None]

    def counts(self) -> Counter[str]:
        """Count the images by why they changed or were left out."""
        return Counter(x.why for x in self.images if x.label != x.given)


def correct(table: Path, decisions: Path | None, class_names: Sequence[str]) -> Corrected:
    """Apply the fixes and the decisions. A decision overrules a fix."""
    rows = [row for _, row in rows_with(table, ["file", "given", "inferred", "action"])]
    named = (row.get(key, "") for row in rows for key in ("given", "inferred", "runner_up"))
    names = list(class_names or sorted({x for text in set(named) for x in text.split("|")} - {""}))
    made = read_decisions(decisions, {row["file"] for row in rows}, names) if decisions else {}
    images = [_corrected(row, made.get(row["file"]), names) for row in rows]
    return Corrected(sorted(images, key=lambda image: image.file), names)


def _corrected(row: Mapping[str, str], decision: Decision | None, names: Sequence[str]) -> Image:
    action, reason = row["action"].casefold(), row.get("reason", "")
    verified, is_open = row.get("verified", "").casefold() in YES, action in ("check", "exclude")
    about = row["inferred"], row.get("split") or "train", row.get("group", "")
    first = row.get("first_given", row["given"])
    image = Image(row["file"], first, row["given"], *about, verified, (reason or action) * is_open)
    if reason == UNREADABLE:
        return replace(image, label=None, open_reason="", why=UNREADABLE)
    if decision.excludes if decision else reason == EXCLUDED:
        return replace(image, label=None, open_reason="", why=EXCLUDED)
    if decision:
        label = row["given"] if decision.label is None else names[decision.label]
        return replace(image, label=label, verified=True, open_reason="")
    return replace(image, label=image.inferred, why="fixed") if action == "fix" else image


def tables(corrected: Corrected) -> dict[str, str]:
    lines = (
        {key: getattr(x, key) for key in COLUMNS} | {"verified": "true" if x.verified else ""}
        for x in corrected.kept
    )
    changes = (
        dict(zip(CHANGES, (x.file, x.given, x.label or "", x.why), strict=True))
        for x in corrected.images
        if x.label != x.given
    )
    return {TABLE: csv_of(COLUMNS, lines), CHANGES_TABLE: csv_of(CHANGES, changes)}


def label_studio_files(corrected: Corrected, folder_name: str) -> dict[str, str]:
    """List the images that are still to check, as local files of a folder with this name."""
    choice = {"from_name": "label", "to_name": "image", "type": "choices"}
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={quote(f'{folder_name}/{x.file}')}"},
            "meta": {"given": x.given},
            "predictions": [{"result": [choice | {"value": {"choices": [x.inferred]}}]}]
            * bool(x.inferred),
        }
        for x in corrected.images
        if x.open_reason
    ]
    choices = "".join(f"    <Choice value={quoteattr(x)}/>\n" for x in corrected.class_names)
    interface = (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="label" toName="image">\n{choices}  </Choices>\n</View>\n'
    )
    return {TASKS: json.dumps(tasks, indent=1) + "\n", TASKS_INTERFACE: interface}


def tree_of(corrected: Corrected, root: Path | None) -> dict[Path, Path]:
    """Map each path of an ImageFolder tree to its original. Without a `root`, names are paths."""
    names, findings = corrected.class_names, Findings(str(root or "the table"))
    folders = dict(zip(names, class_folders(names), strict=True))
    real = {printable(name): root / name for name in Listing(root).images} if root else {}
    has_splits = any(image.split != "train" for image in corrected.kept)
    tree, taken = {}, set()
    for image in corrected.kept:
        if (
            not (original := real.get(image.file) if root else Path(image.file))
            or not original.is_file()
        ):
            findings.problem(f"{image.file} is not there")
            continue
        top = class_folders([image.split])[0] if has_splits else ""
        path, number = Path(top, folders.get(image.label or "", UNLABELLED), original.name), 1
        while str(path).casefold() in taken:
            path, number = path.with_stem(f"{original.stem}-{(number := number + 1)}"), number
        taken.add(str(path).casefold())
        tree[path] = original
    findings.stop_if_any()
    return tree


def write(out_dir: Path, files: Mapping[str, str], tree: Mapping[Path, Path]) -> None:
    """Write nothing if that would replace anything. The tree appears only once it is whole."""
    for name, content in files.items():
        if (path := out_dir / name).exists() and path.read_bytes() != content.encode():
            raise UserError(
                f"{path} is there already, and holds something else. Name another out_dir."
            )
    if tree and (out_dir / TREE).exists():
        raise UserError(f"{out_dir / TREE} is there already. Name another out_dir.")
    if tree:
        with partial_beside(out_dir / TREE) as unfinished:
            for path, original in tree.items():
                (unfinished / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, unfinished / path)
            unfinished.rename(out_dir / TREE)
    for name, content in files.items():
        write_atomically(out_dir / name, content)
