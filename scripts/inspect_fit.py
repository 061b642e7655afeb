"""What a finished cell has learnt of its noisy training labels. It takes `train`'s arguments.

Usage: python scripts/inspect_fit.py annotation=sym40 method=elr
"""

import torch

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_runs
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError
from benchmark.runs.folder import RunFolder
from benchmark.support.tensor_files import load_tensors
from benchmark.support.terminal import run_command
from benchmark.training.build import build_method
from benchmark.training.checkpoints import newest_first

PREFIX = "method."


@torch.no_grad()
def main() -> int:
    plan = plan_runs(parse_arguments(None, "train", __doc__))
    cell, folder = plan.cells[0], RunFolder(plan.site.results_dir, plan.cells[0])
    if not folder.result() or not (saved := newest_first(folder.path)):
        raise UserError(f"{cell.title} has no finished checkpoint. Train it first.")
    data = build_data(cell, plan.site.data_dir, plan.site)
    labels = build_labels(cell, data)
    method = build_method(cell, labels, data.image_shape)
    tensors, _ = load_tensors(saved[0])
    method.load_state_dict({name: tensors[PREFIX + name] for name in method.state_dict()})

    chunks = torch.from_numpy(data.train.images).split(500)
    predicted = torch.cat([method.predict(x / 127.5 - 1).argmax(dim=1) for x in chunks])
    true, given = torch.from_numpy(data.train.labels), labels.mask.int().argmax(dim=1)
    print(f"Wrong labels that it repeats: {(predicted == given)[given != true].float().mean():.1%}")
    for number in range(labels.num_classes):
        print(f"Class {number}: {(predicted[true == number] == number).float().mean():.0%} right")
    return 0


if __name__ == "__main__":
    run_command(main)
