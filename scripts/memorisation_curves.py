"""When do classifiers memorise wrong labels? python scripts/memorisation_curves.py DIR

Each classifier for noisy labels trains with each view at 55% symmetric noise, in `quick`, and is
scored on held-out images as it goes. DIR gets a CSV file for each run, and curves.png. A run whose
file is there is not repeated.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.datasets.loading import build_data, build_labels
from benchmark.evaluation.metrics import agreement_percent
from benchmark.training.build import build_batches, build_method
from benchmark.training.runtime import Runtime
from delta_core import Step, from_uint8, train_step

METHODS = {
    "ce": "CE",
    "elr": "ELR",
    "coteaching": "Co-teaching",
    "mixup": "Mixup",
    "pencil": "PENCIL",
}
VIEWS = ("crop_half", "plain")
RATE = 0.55
POINTS = 10
WRONG_IMAGES = 1000
PANELS = {"accuracy": "Held-out accuracy %", "memorised": "Wrong labels predicted %"}


def curve(method: str, view: str) -> Iterator[dict[str, float]]:
    settings = ["profile=quick", "split=val", "annotation=sym40", f"annotation.rate={RATE}"]
    settings += [f"method={method}", f"method.view={view}"]
    cell, site = plan_cell(parse_arguments(settings, "train", None))
    data = build_data(cell, site.data_dir, site)
    labels, images = build_labels(cell, data), torch.from_numpy(data.train.images)
    model = build_method(cell, labels, data.image_shape)
    batches, optimisers = build_batches(cell, images, labels, model), model.optimisers()
    given = labels.mask.int().argmax(dim=1)
    wrong = (given != torch.from_numpy(data.train.labels)).nonzero()[:WRONG_IMAGES, 0]
    scored = {
        "accuracy": (torch.from_numpy(data.test.images), torch.from_numpy(data.test.labels)),
        "memorised": (images[wrong], given[wrong]),
    }
    steps = cell.training.steps
    for index in range(steps):
        train_step(model.train(), optimisers, batches.at(index), Step(index, steps, cell.seed))
        if (index + 1) % (steps // POINTS) == 0:
            with torch.no_grad():
                logits = {k: model.eval().predict(from_uint8(x)) for k, (x, _) in scored.items()}
            scores = {k: agreement_percent(logits[k], y) for k, (_, y) in scored.items()}
            yield {"step": index + 1, **scores}


def plot(folder: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    grid = figure.subplots(len(PANELS), len(VIEWS), sharex=True, sharey="row")
    for column, view in enumerate(VIEWS):
        for method, label in METHODS.items():
            points = pd.read_csv(folder / f"{method}-{view}.csv")
            for row, (name, heading) in enumerate(PANELS.items()):
                grid[row, column].plot(points["step"], points[name], label=label)
                grid[row, 0].set_ylabel(heading)
        grid[0, column].set_title(f"view={view}")
        grid[-1, column].set_xlabel("Step")
    grid[-1, 0].legend()
    figure.savefig(folder / "curves.png", dpi=100)


def main(folder: Path) -> None:
    Runtime(threads=1, precision="float32", deterministic=False).apply()
    folder.mkdir(parents=True, exist_ok=True)
    for method in METHODS:
        for view in VIEWS:
            if not (path := folder / f"{method}-{view}.csv").exists():
                pd.DataFrame(curve(method, view)).to_csv(path, index=False)
    plot(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
