"""The review page: one HTML file that holds its own script, data and pictures."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from benchmark.cleaning.findings import (
    CHECK,
    FILLED,
    KEEP,
    NARROWED,
    VERIFIED,
    WRONG,
    Findings,
)
from benchmark.cleaning.summary import headlines
from benchmark.datasets.importing.row_facts import EXCLUDED
from benchmark.support.files import render_html
from benchmark.support.lettering import names_key
from delta_core.labels.evidence import Evidence
from delta_core.labels.label_model import flip_counts

MOST_ROWS = 10_000
FIRST_ROWS = 24
TYPICAL_IMAGES, MOST_COPIES = 4, 6
# The pictures share this many pixels, which take about 30 MB, within these limits for a side.
ALL_PIXELS, LEAST_SIDE, MOST_SIDE = 130_000_000, 112, 448
MOST_MATRIX_CLASSES, MOST_ANNOTATOR_MATRICES = 30, 20
UNSHOWN = ("group", "verified", "first_given")

Matrix = tuple[NDArray[Any], list[int]]


def review_page(findings: Findings, counts: dict[str, Any], title: str) -> str:
    given, wanted = findings.given, _wanted(findings)
    rows = wanted[:MOST_ROWS].tolist()
    typical, copies = _typical(findings), _copies(findings, rows)
    others = {row for each in (*typical.values(), *copies.values()) for row in each}
    pictured = sorted(others.union(rows))
    side = min(MOST_SIDE, max(LEAST_SIDE, int((ALL_PIXELS / max(1, len(pictured))) ** 0.5)))
    jpegs = given.pictures(pictured, side) if given.pictures else {}
    data = {
        "classes": list(given.class_names),
        "rows": _by_urgency(findings, rows),
        "first": _first(findings, rows),
        "images": {row: _about(findings, row) for row in pictured},
        "typical": typical,
        "copies": copies,
        "earlier": _earlier_decisions(findings),
    }
    # The browser keeps decisions under this key, so those about other findings never mix in.
    data["key"] = hashlib.sha256(json.dumps([title, data]).encode()).hexdigest()[:16]
    data["pictures"] = {row: base64.b64encode(jpeg).decode() for row, jpeg in jpegs.items()}
    posterior, here = findings.relabelled.posterior, Path(__file__)
    majority = Evidence.of(given.labels.majority())
    return render_html(
        here.with_name("labels.html"),
        title=title,
        review=counts,
        headlines=headlines(counts),
        unlisted=len(wanted) - len(rows),
        data=data,
        script=here.with_name("labels.js").read_text(encoding="utf-8"),
        names=given.class_names,
        key=names_key(given.class_names),
        matrix=_matrix(posterior, majority) if "wrong_percent" in counts else None,
        by_annotator=_by_annotator(findings, counts),
    )


def _wanted(findings: Findings) -> NDArray[np.int64]:
    """List the rows that have a reason. If there are too many, the least urgent are cut."""
    action, reason = (
        findings.verdicts.action[findings.order],
        findings.verdicts.reason[findings.order],
    )
    is_routine = ((reason == FILLED) | (reason == NARROWED)) & (action != CHECK)
    order = (2 * (action == KEEP) + is_routine).argsort(kind="stable")
    return findings.order[order[((reason != "") & (reason != VERIFIED))[order]]]


def _by_urgency(findings: Findings, rows: list[int]) -> list[int]:
    """Put what needs a person before what `apply` would do anyway."""
    urgency = {CHECK: 0, "exclude": 1, "fix": 2, KEEP: 3}
    return sorted(rows, key=lambda row: urgency[findings.verdicts.action[row]])


def _first(findings: Findings, rows: list[int]) -> list[int]:
    """Choose the images whose answers would settle the most.

    Those are the open questions in the pairs of classes that have many of them. Each further image
    of a pair is worth less, so that the answers cover several pairs.
    """
    action, reason = findings.verdicts.action, findings.verdicts.reason
    asked = [x for x in rows if action[x] == CHECK and reason[x] in (WRONG, FILLED, NARROWED)]
    doubt = (findings.at_stake + 1 - findings.relabelled.confidence).tolist() if asked else []
    by_pair, seen = defaultdict(list), set()
    for row in sorted(asked, key=lambda row: -doubt[row]):
        if findings.copies[row] not in seen:
            seen.add(findings.copies[row])
            by_pair[frozenset(findings.likeliest[row].tolist())].append(row)
    worth = Counter[int]()
    for each in by_pair.values():
        at_stake = sum(doubt[row] for row in each)
        worth.update({row: at_stake / (1 + place) for place, row in enumerate(each)})
    return [row for row, _ in worth.most_common(FIRST_ROWS)]


def _about(findings: Findings, row: int) -> dict[str, Any]:
    about = {name: x[row] for name, x in findings.columns.items() if name not in UNSHOWN}
    about = {name: None if value != value else value for name, value in about.items()}
    named = findings.given.labels.mask[row].nonzero()[:, 0].tolist() if about["given"] else []
    return about | {"named": named, "likeliest": findings.likeliest[row].tolist()}


def _typical(findings: Findings) -> dict[int, list[int]]:
    """Choose each class's examples among the images that need nothing, and one of each group."""
    if not findings.given.pictures:
        return {}
    is_sound = torch.from_numpy(findings.verdicts.action == KEEP)
    order = (findings.typicality + 1000 * is_sound).argsort(descending=True, stable=True).numpy()
    order = order[np.sort(np.unique(findings.groups[order], return_index=True)[1])]
    inferred, classes = findings.likeliest[order, 0], range(len(findings.given.class_names))
    return {c: order[inferred == c][:TYPICAL_IMAGES].tolist() for c in classes}


def _copies(findings: Findings, rows: list[int]) -> dict[int, list[int]]:
    """List some others of each row's group, with its copies first."""
    members, groups, copies = defaultdict(list), findings.groups, findings.copies
    for row in np.flatnonzero(np.isin(groups, groups[rows])).tolist():
        members["group", groups[row]].append(row)
        members["copy", copies[row]].append(row)
    found: dict[int, list[int]] = {}
    for row in rows:
        each = members["copy", copies[row]], members["group", groups[row]]
        others = dict.fromkeys(x for some in each for x in some[: MOST_COPIES + 1] if x != row)
        found |= {row: list(others)[:MOST_COPIES]} if others else {}
    return found


def _earlier_decisions(findings: Findings) -> list[list[str]]:
    """The page saves these again with the new ones, so that its file holds every round."""
    given, texts = findings.given, findings.columns["given"]
    found = [[x.file, "exclude", "", ""] for x in given.left_out if x.reason == EXCLUDED]
    for row in np.flatnonzero(given.facts.verified).tolist():
        if (earlier := given.facts.earlier[row]) is not None:
            stays = given.checked[row] < 0 or earlier == (int(given.checked[row]),)
            in_bulk = "true" if given.facts.in_bulk[row] else ""
            found.append([given.files[row], "reject" if stays else "change", texts[row], in_bulk])
    return found


def _by_annotator(findings: Findings, counts: dict[str, Any]) -> dict[str, Matrix]:
    """Only the least reliable get a flip matrix of their own."""
    labels, names = findings.given.labels, list(findings.given.annotator_names)
    if labels.votes is None:
        return {}
    names = names or [str(n + 1) for n in range(labels.votes.annotators)]
    each, posterior = Evidence.of(labels, pooled=False), findings.relabelled.posterior
    worst = [x["name"] for x in counts.get("annotators", [])[:MOST_ANNOTATOR_MATRICES]]
    return {name: _matrix(posterior, each.by(names.index(name))) for name in worst}


def _matrix(posterior: Tensor, evidence: Evidence) -> Matrix:
    """Pair a flip matrix with the classes to show, which are those least often labelled right."""
    counts = flip_counts(posterior, evidence)[0]
    matrix = functional.normalize(counts, p=1, dim=1)
    right = matrix.diagonal() + (counts.sum(dim=1) < 0.5)
    return matrix.numpy(), sorted(right.argsort(stable=True)[:MOST_MATRIX_CLASSES].tolist())
