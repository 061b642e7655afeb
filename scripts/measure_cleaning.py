"""Measure label cleaning on images whose true classes are known, beside cleanlab's Datalab.

  python scripts/measure_cleaning.py labels SETS DATA_DIR

The parts are labels, strays, copies and scale. SETS has a folder for each dataset, with a folder
for each class inside. DATA_DIR has CIFAR-10N. All but scale need `pip install 'cleanlab[datalab]'`.
Each part writes results/reference/cleaning/PART.csv, with a row for each trial.
"""

import argparse
import io
import multiprocessing
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from benchmark.cleaning import clean_labels
from benchmark.cleaning.examining import examine
from benchmark.cleaning.findings import Findings
from benchmark.cleaning.given import Given, looks_of
from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.datasets.image_set import ImageArray, Originals
from benchmark.datasets.importing.row_facts import RowFacts
from benchmark.datasets.loading import build_data
from benchmark.training.build import build_encoder
from benchmark.training.runtime import feature_cache
from delta_core import Votes, WeakLabels, corruptions
from delta_core.data.looks import Look, Looks, look_at
from delta_core.labels.crossfit import ProbeSettings

OUT_DIR = Path(__file__).parents[1] / "results" / "reference" / "cleaning"
PROBE = ["method=probe", "profile=pretrained", "precision=float32"]
CIFAR, CIFAR_IMAGES = "cifar10n", 10_000
SEEDS, RATES, CHECKED, PLANTED = (0, 1, 2), (0.0, 0.05, 0.15, 0.4), 100, 100
# Each has its rows, classes and annotators.
SIZES = [(100_000, 100, 0), (1_000_000, 100, 0), (10_000, 1000, 1000), (100_000, 1000, 1000)]

Trial = dict[str, Any]


@dataclass(frozen=True)
class Known:
    images: Originals
    features: Tensor
    looks: Looks
    true: Tensor
    peoples: dict[str, WeakLabels]

    def noisy(self, rate: float, seed: int) -> WeakLabels:
        return corruptions.symmetric(self.true, int(self.true.max()) + 1, seed, rate)


@cache
def encoder_and_cache() -> Any:
    cell, site = plan_cell(
        parse_arguments([*PROBE, "dataset=cifar10", "annotation=clean"], "train", None)
    )
    model, side = (cell.method.arguments[key] for key in ("encoder", "side"))
    return build_encoder("encoder", model, side, site), feature_cache(site, torch.device("cpu"))


def encoded(images: Originals) -> Tensor:
    encoder, features = encoder_and_cache()
    return features(encoder, images)


def training_images(*settings: str) -> Any:
    cell, site = plan_cell(parse_arguments([*PROBE, *settings], "train", None))
    return build_data(cell, site.data_dir, site).train


def load(sets: Path, data_dir: Path) -> dict[str, Known]:
    found, peoples = {}, {}
    for folder in sorted(sets.iterdir()):
        own = "dataset=folder", f"dataset.images={folder}", "annotation=given"
        train = training_images(*own)
        found[folder.name] = replace(train, labels=train.given.argmax(axis=1))
    cifar = f"dataset={CIFAR}", f"data_dir={data_dir}", f"dataset.train_images={CIFAR_IMAGES}"
    for variant in ("aggregate", "annotators", "worst"):
        found[CIFAR] = train = training_images(
            *cifar, f"dataset.variant={variant}", "annotation=real"
        )
        mask = torch.from_numpy(train.given)
        peoples[variant] = WeakLabels(mask, mask.new_zeros(len(mask)), train.votes)
    return {
        name: Known(
            x.originals,
            encoded(x.originals),
            looks_of(x.originals),
            torch.from_numpy(x.labels),
            peoples if name == CIFAR else {},
        )
        for name, x in found.items()
    }


def ours(
    features: Tensor, labels: WeakLabels, looks: Looks, seed: int, facts: RowFacts | None = None
) -> Findings:
    names, files = (list(map(str, range(count))) for count in (labels.num_classes, len(labels)))
    given = Given(labels, names, files, facts or RowFacts.of(len(labels)))
    return examine(features, given, looks, ProbeSettings(), seed, "DINOv2")


def datalab(features: Tensor, labels: WeakLabels, issue: str) -> pd.DataFrame:
    """For wrong labels it is given a cross-validated logistic regression, like our probe."""
    from cleanlab import Datalab
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    rows, given = features.numpy(), labels.mask.int().argmax(dim=1).numpy()
    lab, evidence = Datalab({"label": given}, label_name="label", verbosity=0), {"features": rows}
    if issue == "label":
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        head = LogisticRegression(C=10, max_iter=300)
        evidence = {"pred_probs": cross_val_predict(head, unit, given, method="predict_proba")}
    lab.find_issues(**evidence, issue_types={issue: {}})
    return lab.get_issues(issue)


def label_counts(true: Any, given: Any, inferred: Any, fixed: Any, flagged: Any) -> Trial:
    is_wrong = given != true
    return {
        "images": len(true),
        "wrong": is_wrong.sum(),
        "fixes": fixed.sum(),
        "right_fixes": (fixed & (inferred == true)).sum(),
        "wrong_after": (np.where(fixed, inferred, given) != true).sum(),
        "flagged": flagged.sum(),
        "wrong_flagged": (flagged & is_wrong).sum(),
        "right_inferred": (inferred == true).sum(),
    }


def with_checks(
    labels: WeakLabels, true: Tensor, count: int, seed: int
) -> tuple[WeakLabels, RowFacts]:
    """Decide images that are drawn at random, as the review page would."""
    rows = torch.from_numpy(np.random.default_rng(seed).permutation(len(true)) < count)
    earlier = [
        (x,) if on else None
        for x, on in zip(labels.mask.int().argmax(1).tolist(), rows, strict=True)
    ]
    mask = torch.where(rows[:, None], WeakLabels.clean(true, labels.num_classes).mask, labels.mask)
    facts = RowFacts.of(len(true), verified=rows.tolist(), earlier=earlier)
    return replace(labels, mask=mask, trusted=rows), facts


def labels_part(name: str, sets: dict[str, Known], seed: int) -> Iterator[Trial]:
    known = sets[name]
    drawn = {f"{100 * rate:g}%": known.noisy(rate, seed) for rate in RATES}
    for noise, labels in (drawn | known.peoples).items():
        true, given = known.true.numpy(), labels.mask.int().argmax(dim=1).numpy()
        for count in (0, CHECKED):
            now, facts = with_checks(labels, known.true, count, seed)
            found = ours(known.features, now, known.looks, seed, facts)
            action, current = found.verdicts.action, now.mask.int().argmax(dim=1).numpy()
            chosen = action == "fix", np.isin(action, ["fix", "check"])
            low, high = found.wrong_range or (0, 1)
            yield (
                {"noise": noise, "tool": "ours", "checked": count}
                | label_counts(true, current, found.likeliest[:, 0], *chosen)
                | {"confidence": found.columns["confidence"].mean(), "low": low, "high": high}
            )
        theirs = datalab(known.features, labels, "label")
        flagged = theirs.is_label_issue.to_numpy()
        inferred = np.where(flagged, theirs.predicted_label, given)
        yield {"noise": noise, "tool": "datalab", "checked": 0} | label_counts(
            true, given, inferred, flagged, flagged
        )


def strays_part(name: str, sets: dict[str, Known], seed: int) -> Iterator[Trial]:
    """A twentieth of the images come from another set, with labels drawn at random."""
    known, rng = sets[name], np.random.default_rng(seed)
    count, classes = len(known.true), int(known.true.max()) + 1
    for source, other in ((x, y) for x, y in sets.items() if x != name):
        rows = rng.permutation(len(other.true))[: count // 19]
        features = torch.cat([known.features, other.features[rows]])
        given = known.noisy(0.15, seed).mask.int().argmax(dim=1)
        labels = WeakLabels.noisy(
            torch.cat([given, torch.tensor(rng.integers(classes, size=len(rows)))]), classes
        )
        # The pixels are left out, so that no stray is known only by its size or sharpness.
        found = clean_labels(features, labels, seed=seed).findings.reason == "stray"
        for tool, marked in {
            "ours": found,
            "datalab": datalab(features, labels, "outlier").is_outlier_issue,
        }.items():
            yield {
                "source": source,
                "tool": tool,
                "strays": marked[count:].mean(),
                "others": marked[:count].mean(),
            }


def copies_part(name: str, sets: dict[str, Known], seed: int) -> Iterator[Trial]:
    """The copies are saved again, resized, mirrored, or cropped by up to a tenth at each edge."""
    known, rng = sets[name], np.random.default_rng(seed)
    rows, count = rng.permutation(len(known.true))[:PLANTED], len(known.true)
    pixels = known.images[rows].read(int(known.looks.sizes.max()))
    made = [_copy(Image.fromarray(x.transpose(1, 2, 0)), n % 4, rng) for n, x in enumerate(pixels)]
    features = torch.cat(
        [known.features, *(encoded(ImageArray(np.array(x).transpose(2, 0, 1)[None])) for x in made)]
    )
    each = map(Look._make, zip(*list(vars(known.looks).values())[:4], strict=True))
    looks, labels = Looks.of([*each, *map(look_at, made)]), known.noisy(0.15, seed)
    labels = labels[torch.cat([torch.arange(count), torch.from_numpy(rows)])]
    groups = ours(features, labels, looks, seed).groups
    theirs = datalab(features, labels, "near_duplicate").near_duplicate_sets
    others = np.delete(np.arange(count), rows)
    yield {
        "tool": "ours",
        "copies": (groups[count:] == groups[rows]).mean(),
        "others": (np.bincount(groups)[groups[others]] > 1).mean(),
    }
    yield {
        "tool": "datalab",
        "copies": np.mean([row in theirs[count + n] for n, row in enumerate(rows)]),
        "others": np.mean([len(theirs[row]) > 0 for row in others]),
    }


def _copy(image: Image.Image, kind: int, rng: np.random.Generator) -> Image.Image:
    image.save(buffer := io.BytesIO(), "JPEG", quality=60)
    left, top, right, bottom = (rng.uniform(0, 0.1, 4) * image.width).round().tolist()
    return [
        Image.open(buffer),
        image.resize((image.width * 3 // 4, image.height * 3 // 4), Image.Resampling.LANCZOS),
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        image.crop((left, top, image.width - right, image.height - bottom)),
    ][kind]


def at_scale(rows: int, classes: int, annotators: int) -> Trial:
    """Time Gaussian classes of 384 features, with a fifth of the labels wrong and 1% copies."""
    rng, true = np.random.default_rng(0), torch.arange(rows) % classes
    features, centres = torch.randn(rows, 384), 0.3 * torch.randn(classes, 384)
    for part in features.split(classes):
        part += centres
    copied = rows // 100 // classes * classes or classes
    features[-copied:] = features[:copied] + 0.05 * torch.randn(copied, 384)
    labels = corruptions.symmetric(true, classes, 0, 0.2)
    if annotators:  # Each image has three votes.
        named = [
            corruptions.symmetric(true, classes, n, 0.2).mask.byte().argmax(1) for n in range(3)
        ]
        who = (rng.integers(annotators, size=(rows, 1)) + np.arange(3)) % annotators
        entries: NDArray[Any] = np.stack(
            [np.arange(rows).repeat(3), who.ravel(), torch.stack(named, 1).ravel()], 1
        )
        labels = replace(labels, votes=Votes(entries, rows, annotators, classes))
    started = time.monotonic()
    table = (found := clean_labels(features, labels)).findings
    return {
        "rows": rows,
        "classes": classes,
        "annotators": annotators,
        "threads": torch.get_num_threads(),
        "seconds": time.monotonic() - started,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "right": float((found.classes == true).float().mean()),
        "copies": (table.group[-copied:] != "").mean(),
    }


def main() -> None:
    parts = {"labels": labels_part, "strays": strays_part, "copies": copies_part}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "scale"])
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.part == "scale":  # Each size gets a process, and so a peak of memory, of its own.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            trials = pool.starmap(at_scale, SIZES, chunksize=1)
    else:
        sets = load(*arguments.folders)
        trials = [
            {"set": name, "seed": seed} | trial
            for name, seed in product(sets, SEEDS)
            for trial in parts[arguments.part](name, sets, seed)
        ]
    OUT_DIR.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(trials).round(4).to_csv(OUT_DIR / f"{arguments.part}.csv", index=False)


if __name__ == "__main__":
    main()
