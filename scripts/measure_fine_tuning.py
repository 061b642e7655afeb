"""A very short fine-tuning of google/ddpm-cifar10-32 on CIFAR-10, and its loss before and after.

    python scripts/measure_fine_tuning.py results_dir=DIR

The log's losses swing with each step's noise levels, so this scores the same held-out images with
the same noise twice. It takes the settings of `train`, and about ten minutes of one core.
"""

import sys

import torch

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.datasets.loading import build_data, build_labels
from benchmark.evaluation.label_scores import held_out_labels
from benchmark.launch.run_cell import run_cell
from benchmark.training.build import build_method
from benchmark.training.stored_run import open_run
from delta_core import Batches, Method, Step

SETTINGS = """dataset=cifar10 annotation=random method=delta_fast method.network=pretrained
profile=small split=val steps=60 batch_size=8 extractor=none evaluation.classes=3
evaluation.sampler=ipndm evaluation.sampler_steps=12 evaluation.accuracy_images=4
evaluation.noise_levels=2""".split()  # noqa: SIM905
BATCHES = 16


@torch.no_grad()
def mean_losses(method: Method, batches: Batches) -> dict[str, float]:
    each = [method.losses(batches.at(n), Step(n, BATCHES, seed=1)).terms for n in range(BATCHES)]
    return {name: round(sum(float(x[name]) for x in each) / BATCHES, 5) for name in each[0]}


def main() -> None:
    cell, site = plan_cell(parse_arguments([*SETTINGS, *sys.argv[1:]], "train", __doc__))
    folder = run_cell(cell, site).parent
    data = build_data(cell, site.data_dir, site)
    start = build_method(cell, build_labels(cell, data), data.image_shape, site=site)
    held_out, labels = held_out_labels(cell, data, start)
    batches = Batches(torch.from_numpy(held_out.images), labels, cell.training.batch_size)
    print("Before:", mean_losses(start, batches))
    print("After: ", mean_losses(open_run(folder, site, torch.device("cpu")).method, batches))
    print("Samples:", folder / "samples.png")


if __name__ == "__main__":
    main()
