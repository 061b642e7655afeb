"""The probe's figures in docs/results.md, beside cleanlab's on the same features.

  pip install cleanlab
  python scripts/measure_probe.py labels data_dir=DIR
  python scripts/measure_probe.py annotators data_dir=DIR
  python scripts/measure_probe.py errors cifar10_mturk.json data_dir=DIR
  python scripts/measure_probe.py size

`errors` needs mturk/cifar10_mturk.json of github.com/cleanlab/label-errors. cleanlab is given the
best of its settings, chosen with the true labels; the probe has its defaults.
"""

import json
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from baselines.pretrained.probe import Probe
from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.loading import build_data, build_labels
from benchmark.training.build import build_method
from delta_core import WeakLabels, corruptions
from delta_core.labels.crossfit import cross_fit
from delta_core.labels.label_model import wrong_share

HUMAN, DRAWN = ["dataset=cifar10n", "annotation=real"], ["dataset=cifar10"]
CASES = {
    "CIFAR-10N worst": [*HUMAN, "dataset.variant=worst"],
    "CIFAR-10N aggregate": HUMAN,
    "Sym-40%": [*DRAWN, "annotation=sym40"],
    "Asym-40%": [*DRAWN, "annotation=asym40"],
    "Random sets": [*DRAWN, "annotation=random"],
    "4 labels a class": [*DRAWN, "annotation=labels1", "annotation.rate=0.004"],
}
INVERSE_DECAYS = (0.03, 0.1, 0.3, 1, 3, 10)
FILTERS = ("prune_by_noise_rate", "confident_learning", "predicted_neq_given")
RANKINGS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def prepared(*settings: str) -> tuple[Probe, ImageSet, WeakLabels, FeatureCache]:
    argv = ["method=probe", "profile=pretrained", "dataset.train_images=10000", *settings]
    cell, site = plan_cell(parse_arguments(argv, "train", None))
    torch.set_num_threads(site.threads)
    data = build_data(cell, site.data_dir, site)
    labels = build_labels(cell, data)
    probe = build_method(cell, labels, data.image_shape, site=site)
    assert isinstance(probe, Probe)
    return probe, data, labels, FeatureCache(site.cache_dir, torch.device("cpu"))


def fit(probe: Probe, features: Tensor, labels: WeakLabels, seed: int) -> None:
    probe.fit(lambda _: features, labels, seed)


def probabilities(features: Tensor, given: np.ndarray) -> Iterator[np.ndarray]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    unit = functional.normalize(features - features.mean(dim=0), dim=1).numpy()
    for inverse in INVERSE_DECAYS:
        model = LogisticRegression(C=inverse, max_iter=300)
        yield cross_val_predict(model, unit, given, cv=5, method="predict_proba")


def cleanlab_share(features: Tensor, given: np.ndarray, true: np.ndarray) -> float:
    """Its flagged labels are replaced by its predictions."""
    from cleanlab.filter import find_label_issues

    return max(
        (
            np.where(find_label_issues(given, p, filter_by=x, n_jobs=1), p.argmax(1), given) == true
        ).mean()
        for p in probabilities(features, given)
        for x in FILTERS
    )


def labels_table(settings: list[str]) -> None:
    print("| Labels | Given | cleanlab | Probe | Its confidence | Its test accuracy |")
    for name, case in CASES.items():
        rows = []
        for seed in range(1 if "annotation=real" in case else 3):
            probe, data, labels, cache = prepared(*case, f"seed={seed}", *settings)
            features, true = cache(probe.encoder, data.train.originals), data.train.labels
            fit(probe, features, labels, seed)
            given, noisy = labels.mask.int().argmax(dim=1).numpy(), labels.doubtful.any()
            confidence, inferred = probe.posterior.max(dim=1)
            tested = probe.predict_features(cache(probe.encoder, data.test.originals)).argmax(dim=1)
            before = (
                [(given == true).mean(), cleanlab_share(features, given, true)] if noisy else []
            )
            after = [(inferred.numpy() == true).mean(), float(confidence.mean())]
            rows.append([*before, *after, (tested.numpy() == data.test.labels).mean()])
        means = [f"{100 * fmean(column):.1f}" for column in zip(*rows, strict=True)]
        print(f"| {name} | {' | '.join(['-'] * (5 - len(means)) + means)} |", flush=True)


def annotators_table(settings: list[str]) -> None:
    from cleanlab.multiannotator import get_label_quality_multiannotator

    probe, data, labels, cache = prepared(*HUMAN, "dataset.variant=annotators", *settings)
    assert labels.votes is not None
    features, true = cache(probe.encoder, data.train.originals), data.train.labels
    given, *each = (x.mask.int().argmax(dim=1).numpy() for x in (labels, *labels.by_annotator()))
    votes = np.column_stack(each)
    theirs = [
        get_label_quality_multiannotator(votes, p, calibrate_probs=calibrated, verbose=False)
        for p in probabilities(features, given)
        for calibrated in (False, True)
    ]
    shares = {
        "Majority": (given == true).mean(),
        "cleanlab": max((x["label_quality"]["consensus_label"] == true).mean() for x in theirs),
    }
    for name, seen in {"Probe, majority": replace(labels, votes=None), "Probe": labels}.items():
        fit(probe, features, seen, seed=0)
        shares[name] = (probe.posterior.argmax(dim=1).numpy() == true).mean()
    print(", ".join(f"{name} {share:.2%}" for name, share in shares.items()))
    for name, one, said in zip(data.annotators, labels.by_annotator(), votes.T, strict=True):
        seems = 1 - wrong_share(probe.posterior, [one])
        print(f"{name}: {seems:.1%} seem right, and {(said == true).mean():.1%} are")


def errors_table(review: Path, settings: list[str]) -> None:
    """An error is confirmed where fewer than 3 of 5 people kept the given label."""
    from cleanlab.rank import get_label_quality_scores

    errors = [x["id"] for x in json.loads(review.read_bytes()) if x["mturk"]["given"] < 3]
    probe, data, _, cache = prepared(*DRAWN, "annotation=clean", *settings)
    features, given = cache(probe.encoder, data.test.originals), data.test.labels
    labels = WeakLabels.noisy(torch.from_numpy(given), data.num_classes)
    fit(probe, features, labels, seed=0)

    def found(order: np.ndarray) -> list[int]:
        return [int(np.isin(order[:count], errors).sum()) for count in (100, 275)]

    theirs = [
        found(get_label_quality_scores(given, p, method=method).argsort())
        for p in probabilities(features, given)
        for method in RANKINGS
    ]
    print(f"Of {len(errors)} confirmed errors, among the first 100 and 275 suspects:")
    print(f"probe {found(probe.relabelled(labels).order.numpy())}")
    print(f"cleanlab, at best {np.max(theirs, axis=0)}, and at the median {np.median(theirs, 0)}")


def size_table(rows: int = 100_000, classes: int = 100, width: int = 384) -> None:
    torch.manual_seed(0)
    true, features = torch.arange(rows) % classes, torch.randn(rows, width)
    features += 0.2 * torch.randn(classes, width)[true]
    features = functional.normalize(features - features.mean(dim=0), dim=1)
    started = time.monotonic()
    found = cross_fit(features, corruptions.symmetric(true, classes, seed=0))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    right = float((found.posterior.argmax(dim=1) == true).float().mean())
    print(f"{time.monotonic() - started:.0f} s, {peak_gb:.2f} GB at the peak, {right:.1%} right")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["labels", *settings]:
            labels_table(settings)
        case ["annotators", *settings]:
            annotators_table(settings)
        case ["errors", review, *settings]:
            errors_table(Path(review), settings)
        case ["size"]:
            size_table()
        case _:
            sys.exit(__doc__)
