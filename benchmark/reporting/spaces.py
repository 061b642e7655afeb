"""What a caption must say when the methods worked in an encoder's features, or on a subset."""

from collections.abc import Collection, Sequence

from benchmark.reporting.columns import OF_SAMPLES
from benchmark.reporting.results import Run

COPIES = dict.fromkeys(["crop", "crop_half", "crop_black"], "flipped-and-cropped")
COPIES |= {"randaugment": "RandAugment", "autoaugment": "AutoAugment"}


def about_space(runs: Sequence[Run], metric_names: Collection[str]) -> list[str]:
    if not runs[0].space:
        return []
    scored = ", and their samples were scored in them" if OF_SAMPLES & {*metric_names} else ""
    said = [f"The methods saw features of the pretrained {runs[0].encoder}, not pixels{scored}."]
    if weak := copies(runs, "view"):
        said.append(f"A classifier's weak view is the image or a cached {weak} copy.")
    if strong := copies(runs, "strong_view"):
        said.append(
            f"A strong view is a cached {strong} copy, with a tenth of its components zeroed."
        )
    plain = [x for x in runs if x.settings["method"].get("view") == "plain"]
    if labels := dict.fromkeys(x.display["method"]["label"] for x in plain):
        said.append(f"The weak view is the image alone for {', '.join(labels)}.")
    return said


def copies(runs: Sequence[Run], setting: str) -> str:
    """How the copies were made that the classifiers in a space have for this view."""
    views = {run.settings["method"].get(setting) for run in runs if run.space} - {None, "plain"}
    return " or ".join(sorted({COPIES.get(view, view) for view in views}))


def image_counts(runs: Sequence[Run]) -> tuple[int, int] | None:
    """For training and for testing. Runs on a whole dataset's pixels need not give them."""
    for run in runs:
        if used := run.protocol.get("space"):
            return used["train_images"], used["test_images"]
    if runs[0].subset:
        sizes = runs[0].settings["dataset"]["class_sizes"]
        return sum(sizes["train"]), sum(sizes["val"])
    return None


def about_images(runs: Sequence[Run]) -> list[str]:
    if not (counts := image_counts(runs)):
        return []
    run = runs[0]
    part = run.subset or any(run.settings["dataset"].get(f"{x}_images") for x in ("train", "test"))
    others = "test" if run.settings["split"] == "test" else "held-out"
    what = "This is a subset of" if part else "There are"
    return [f"{what} {counts[0]:,} training and {counts[1]:,} {others} images."]


def about_gaussian(runs: Sequence[Run]) -> list[str]:
    if any("gaussian" in run.protocol for run in runs):
        return [
            "The control Gaussian is one Gaussian a class, fitted to the true labels. It can beat "
            "real images on FD, so read density and coverage too."
        ]
    return ["There is no control, since that needs true labels."] if runs[0].space else []
