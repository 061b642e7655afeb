"""How well labels.csv finds the wrong labels of fashion_mini under Sym-40%, beside cleanlab.

  pip install cleanlab
  python -m benchmark.train -m annotation=sym40 method=delta,delta_fast
  python scripts/compare_with_cleanlab.py results/fashion_mini-sym40-delta*-seed0-*

cleanlab gets out-of-fold probabilities of the `ce` network, each fold with `ce`'s whole budget.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy.stats import rankdata

from benchmark.config.arguments import Arguments
from benchmark.config.cell import Cell
from benchmark.config.plan import plan_cell
from benchmark.datasets.loading import build_data, build_labels
from benchmark.runs.records import read_result
from benchmark.training.build import build_batches, build_method
from delta_core import Step, WeakLabels, from_uint8, train_step
from delta_core.support.seeding import stream

FOLDS = 5


def out_of_fold(cell: Cell, images: torch.Tensor, labels: WeakLabels) -> np.ndarray:
    fold = torch.randperm(len(images), generator=stream(0, "folds")) % FOLDS
    probabilities = torch.zeros(labels.mask.shape)
    for held in (fold == number for number in range(FOLDS)):
        method = build_method(cell, labels[~held], tuple(images.shape[1:])).train()
        batches = build_batches(cell, images[~held], labels[~held], method)
        optimisers, steps = method.optimisers(), cell.training.steps
        for index in range(steps):
            train_step(method, optimisers, batches.at(index), Step(index, steps))
        with torch.no_grad():
            probabilities[held] = method.eval().predict(from_uint8(images[held])).softmax(dim=1)
    return probabilities.numpy()


def line(name: str, flagged: np.ndarray, doubt: np.ndarray, wrong: np.ndarray) -> str:
    found, positives = (flagged & wrong).sum(), wrong.sum()
    auroc = (rankdata(doubt)[wrong].mean() - (positives + 1) / 2) / (~wrong).sum()
    shares = f"{found / flagged.sum():.1%} | {found / positives:.1%}"
    return f"| {name} | {flagged.sum():,} | {shares} | {auroc:.3f} |"


def main(runs: list[Path]) -> None:
    torch.set_num_threads(1)
    cell, site = plan_cell(Arguments({"annotation": "sym40", "method": "ce"}))
    data = build_data(cell, site.data_dir, site)
    labels = build_labels(cell, data)
    given = labels.mask.int().argmax(dim=1).numpy()
    wrong = given != data.train.labels
    print(f"{wrong.sum():,} of {len(wrong):,} labels are wrong.")
    for run in runs:
        if (result := read_result(run / "result.json"))["labels_sha256"] != labels.sha256():
            sys.exit(f"{run} was trained on other labels")
        with (run / "labels.csv").open(encoding="utf-8") as file:
            lines = list(csv.DictReader(file))
        if len(lines) < len(wrong):
            sys.exit(
                f"{run} reviewed only some images. Delete its result.json, and train it again."
            )
        place = np.argsort([int(x["file"].removeprefix("train/")) for x in lines])
        flagged = np.array([x["given"] != x["inferred"] for x in lines])[place]
        print(line(result["display"]["method"]["label"], flagged, -place, wrong), flush=True)
    p = out_of_fold(cell, torch.from_numpy(data.train.images), labels)
    doubt = -get_label_quality_scores(given, p)
    print(line("cleanlab, its defaults", find_label_issues(given, p, n_jobs=1), doubt, wrong))
    other = find_label_issues(given, p, filter_by="predicted_neq_given", n_jobs=1)
    margin = -get_label_quality_scores(given, p, method="normalized_margin")
    print(line("cleanlab, `predicted_neq_given` and `normalized_margin`", other, margin, wrong))


if __name__ == "__main__":
    main([Path(run) for run in sys.argv[1:]])
