"""The kappa that best calibrates a finished cell's training-pass logits on held-out images.

python scripts/fit_kappa.py annotation=clean method=naive split=val
"""

import torch
from torch.nn import functional

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError
from benchmark.runs.folder import RunFolder
from benchmark.support.terminal import run_command
from benchmark.training.build import build_method
from benchmark.training.checkpoints import restore_checkpoint
from delta_core import DiffusionMethod, Step, from_uint8
from delta_core.diffusion.classifier import class_errors
from delta_core.diffusion.denoiser import every_class

KAPPAS = 2 ** torch.arange(4, 15, 0.25)


@torch.no_grad()
def main() -> int:
    cell, site = plan_cell(parse_arguments(None, "train", __doc__))
    folder, data = RunFolder(site.results_dir, cell), build_data(cell, site.data_dir, site)
    method = build_method(cell, build_labels(cell, data), data.image_shape)
    if (
        cell.training.split != "val"
        or not folder.result()
        or not isinstance(method, DiffusionMethod)
    ):
        raise UserError("name a finished diffusion cell with split=val")
    restore_checkpoint(folder.path, method, [])
    pieces = []
    for index, part in enumerate(torch.from_numpy(data.test.images).split(10)):
        images = from_uint8(part)
        noised, sigma = method.add_noise(images, Step(index, 1))
        denoised = method.teacher(noised, sigma, every_class(images, data.num_classes))
        pieces.append(class_errors(denoised, images))
    errors, true = torch.cat(pieces), torch.from_numpy(data.test.labels)
    nats = torch.stack([functional.cross_entropy(-kappa * errors, true) for kappa in KAPPAS])
    print(f"kappa {KAPPAS[nats.argmin()]:.0f}: cross-entropy {nats.min():.3f} nats")
    return 0


if __name__ == "__main__":
    run_command(main)
