"""Table 5's columns. One run times every schedule, and a table shows each as a method."""

from dataclasses import replace

from benchmark.reporting.results import Run

LABELS = {"chen": "Chen et al.", "delta": "DELTA", "adaptive": "Adaptive (ours)"}
MEASURED = ("minutes", "network_calls", "accuracy")


def by_schedule(run: Run) -> list[Run]:
    """Any other run stays as it is."""
    if run.study_name != "schedules" or "schedule_of" in run.settings["method"]:
        return [run]
    timed = run.study.get("levels", LABELS)
    return [_column(run, name, position) for position, name in enumerate(LABELS) if name in timed]


def _column(run: Run, schedule: str, position: int) -> Run:
    method, shown = run.settings["method"], run.display["method"]
    name, label = schedule, LABELS[schedule]
    if method["name"] != "delta":  # only DELTA's checkpoint is the paper's
        name, label = f"{method['name']}.{schedule}", f"{label} on {shown['label']}"
        position += len(LABELS) * (1 + (shown["position"] or 0))
    metrics = {key: run.metrics[f"{schedule}.{key}"] for key in MEASURED if run.metrics}
    if metrics:
        metrics["speedup"] = run.metrics["chen.minutes"] / metrics["minutes"]
    return replace(
        run,
        settings=run.settings | {"method": method | {"name": name, "schedule_of": method["name"]}},
        display=run.display | {"method": shown | {"label": label, "position": position}},
        metrics=metrics,
    )
