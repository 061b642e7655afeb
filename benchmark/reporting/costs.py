"""The total cost of the cells that are not done, and where the figure comes from."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmark.planning.settings import Site
from benchmark.units import counted, hours_text, size_text


def hours_left(rows: Sequence[Mapping[str, Any]]) -> float:
    return sum(row["seconds_left"] or 0 for row in rows) / 3600


def cost_lines(rows: Sequence[Mapping[str, Any]], site: Site) -> list[str]:
    """`rows` are those of `states.describe`."""
    if not (left := [row for row in rows if row["state"] != "done"]):
        return ["Nothing is left to run."]
    kept = [row["estimated_disk_bytes"] or 0 for row in left]
    peaks = [row["estimated_peak_disk_bytes"] or 0 for row in left]
    working = sorted((peak - size for peak, size in zip(peaks, kept, strict=True)), reverse=True)
    most = sum(kept) + sum(working[: site.max_jobs])
    bases = {row["estimated_from"] for row in left}
    time = "unknown" if bases == {None} else hours_text(hours_left(left))
    disk = f"{size_text(sum(kept))} of disk (up to {size_text(most)} meanwhile)"
    lines = [
        f"Estimate for the {counted(len(left), 'cell')} to run: {time} GPU-hours, and "
        f"{disk if any(kept) else 'unknown disk'}."
    ]
    if "counted" in bases:
        training = site.float32_tflops if site.precision == "float32" else site.bfloat16_tflops
        lines.append(
            f"  counted: from FLOPs, if a GPU sustains {training:g} TFLOP/s in training and "
            f"{site.float32_tflops:g} in evaluation."
        )
    if hardware := sorted({row["measured_on"] for row in left if row["measured_on"]}):
        lines.append(f"  measured: at the speed of finished cells, on {'; '.join(hardware)}.")
    if unknown := sum(not size for size in kept):
        lines.append(
            f"  ?: the totals leave out what is not known of {counted(unknown, 'cell')}. "
            "docs/extending.md says how to declare a cost."
        )
    return lines
