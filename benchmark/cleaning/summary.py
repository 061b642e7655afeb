"""The findings in a few numbers, for summary.json, the terminal and the top of the page."""

from collections import Counter
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from benchmark.cleaning.findings import ACTIONS, Findings
from benchmark.datasets.importing.row_facts import UNREADABLE
from delta_core.labels.evidence import Evidence
from delta_core.labels.label_model import wrong_share

LISTED = 5
MOST_LINES = 10
LEAST_OVERLAP = 0.05


def counts_of(findings: Findings) -> dict[str, Any]:
    """A key with nothing to say is left out."""
    given, found, columns = findings.given, findings.relabelled, findings.columns
    labels, names, flagged = given.labels, given.class_names, found.flagged.numpy()
    verdicts = Counter(zip(columns["action"], columns["reason"], strict=True))
    changes = (columns[x][: len(labels)][flagged] for x in ("given", "inferred"))
    pairs = Counter(zip(*changes, strict=True)).most_common()
    is_single = labels.mask.sum(dim=1) == 1
    sizes = (
        labels.mask[is_single].sum(dim=0),
        found.posterior.argmax(1).bincount(minlength=len(names)),
    )
    optional = {
        "filled": int((~is_single).sum()),
        "warning": found.warning,
        "actions": {
            action: {reason: n for (x, reason), n in verdicts.most_common() if x == action}
            for action in ACTIONS
        },
        "classes": [list(x) for x in zip(names, *(x.tolist() for x in sizes), strict=True)],
        "confused": [[*x, n] for x, n in sorted(pairs, key=lambda x: (-x[1], x[0]))[:LISTED]],
        "rare_classes": [] if found.warning else [names[c] for c in findings.rare_classes],
        "overlapping": _overlapping(findings),
        "groups_across_splits": _groups_across_splits(findings),
        "unreadable": [[x.file, x.why] for x in given.left_out if x.reason == UNREADABLE],
        "annotators": _annotators(findings),
    }
    counts: dict[str, Any] = {"images": len(columns["file"]), "flagged": int(flagged.sum())}
    if labels.doubtful.any() and not found.warning:
        share = wrong_share(found.posterior, Evidence.of(labels.majority()))
        counts["wrong_percent"] = round(100 * share, 2)
        if ends := findings.wrong_range:
            ends = min(ends[0], share), max(ends[1], share)
            counts["wrong_percent_range"] = [round(100 * end, 2) for end in ends]
    return counts | {key: value for key, value in optional.items() if value}


def _overlapping(findings: Findings) -> list[list[Any]]:
    """List the pairs of classes that the classifier mistakes, with the percent of their images."""
    if findings.confusions is None or findings.relabelled.warning:
        return []
    sizes, names = findings.relabelled.posterior.sum(dim=0) + 1, findings.given.class_names
    shares = (2 * findings.confusions / (sizes + sizes[:, None])).triu(1).flatten()
    top = zip(*(x.tolist() for x in shares.topk(min(LISTED, len(shares)))), strict=True)
    return [
        [names[at // len(names)], names[at % len(names)], round(100 * share, 1)]
        for share, at in top
        if share >= LEAST_OVERLAP
    ]


def _groups_across_splits(findings: Findings) -> int:
    split = findings.given.facts.split
    return len(np.unique(findings.groups[split != split[findings.groups]]))


def _annotators(findings: Findings) -> list[dict[str, Any]]:
    """List each person's votes and how many of them seem right, the least reliable first."""
    if not (votes := findings.given.labels.votes):
        return []
    each = Evidence.of(findings.given.labels, pooled=False)
    right = each.annotator.bincount(each.share_held(findings.relabelled.posterior).double())
    names = findings.given.annotator_names or [str(n + 1) for n in range(votes.annotators)]
    found = [
        {"name": name, "votes": count, "right_percent": round(100 * total / count, 2)}
        for name, count, total in zip(
            names, torch.bincount(each.annotator).tolist(), right.tolist(), strict=False
        )
        if count
    ]
    return sorted(found, key=itemgetter("right_percent"))


def headlines(counts: Mapping[str, Any]) -> list[str]:
    lines = [f"Warning: {counts['warning']}"] if "warning" in counts else []
    lines.append(f"{counts['flagged']:,} of {counts['images']:,} labels seem wrong.")
    if "wrong_percent" in counts:
        lines[-1] += (
            f" An estimated {counts['wrong_percent']:.1f}% of the unverified single labels are"
        )
        ends = counts.get("wrong_percent_range")
        lines[-1] += f" wrong (between {ends[0]:.1f}% and {ends[1]:.1f}%)." if ends else " wrong."
    for action, reasons in counts.get("actions", {}).items():
        named = ", ".join(f"{reason} {n:,}" for reason, n in reasons.items() if reason)
        if total := sum(reasons.values()):
            lines.append(f"{action.capitalize()} {total:,}{f' ({named})' if named else ''}.")
    if rare := counts.get("rare_classes"):
        named = ", ".join(rare[:LISTED]) + (
            f" and {len(rare) - LISTED} more" if rare[LISTED:] else ""
        )
        lines.append(f"Too rare to judge, or misspelt, and so left as given: {named}.")
    if across := counts.get("groups_across_splits"):
        lines.append(f"Groups or copies that lie in more than one split: {across:,}.")
    return lines


def summary_lines(counts: Mapping[str, Any]) -> list[str]:
    lines = headlines(counts)
    if classes := sorted((x for x in counts.get("classes", []) if x[2]), key=itemgetter(2)):
        (least, _, fewest), (most, _, largest) = classes[0], classes[-1]
        lines.append(f"Images a class: from {fewest:,} ({least}) to {largest:,} ({most}).")
    lists = {
        "The most confused pairs:": [
            f"{n:7,} labelled {given}, inferred {inferred}"
            for given, inferred, n in counts.get("confused", [])
        ],
        "Classes that overlap, with the share of their images that the classifier mistakes:": [
            f"{percent:6.1f}% {one} and {other}"
            for one, other, percent in counts.get("overlapping", [])
        ],
        "The share of votes that seem right, the least reliable annotator first:": [
            f"{x['right_percent']:6.1f}% of {x['votes']:,} by {x['name']}"
            for x in counts.get("annotators", [])
        ],
        "Unreadable files:": [f"  {file} {why}" for file, why in counts.get("unreadable", [])],
    }
    for heading, items in lists.items():
        lines += [heading, *items[:MOST_LINES]] if items else []
        if more := items[MOST_LINES:]:
            lines.append(f"The page lists {len(more):,} more.")
    return lines
