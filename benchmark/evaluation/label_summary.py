"""A result's `label_review` in sentences, for the terminal and for the page."""

from collections.abc import Mapping
from typing import Any


def summary_lines(review: Mapping[str, Any]) -> list[str]:
    lines = [f"Warning: {review['warning']}"] if "warning" in review else []
    lines.append(f"{review['flagged']:,} of {review['images']:,} images are flagged.")
    if "wrong_percent" in review:
        lines[-1] += f" An estimated {review['wrong_percent']:.1f}% of the single labels are wrong."
    if filled := review.get("filled"):
        lines.append(f"{filled:,} with a candidate set or no label have been given a class.")
    if pairs := review.get("confused"):
        lines.append("The most confused pairs:")
        lines += [f"{n:7,} labelled {given}, inferred {inferred}" for given, inferred, n in pairs]
    return lines
