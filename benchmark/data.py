"""Download, verify and summarise a dataset; with none named, all of the paper's.

  delta-bench data dataset=cifar10n dataset.variant=worst
  delta-bench data dataset=cifar10 annotation=asym40 data_dir=/datasets
  delta-bench data extractor=inception
  delta-bench data dataset=folder dataset.images=photos dataset.labels=labels.csv
  delta-bench data dataset=cifar10 annotation=sym40 seed=0 profile=latent out_dir=task

With out_dir, it writes that cell's images and weak labels for other code, and no true label.
Otherwise it prints each class's size, the share of wrong labels and the mean set size.
docs/datasets.md lists the datasets and their files, and docs/own_data.md explains your own.
"""

import sys
from collections.abc import Sequence

from benchmark.config.arguments import Arguments, parse_arguments
from benchmark.config.plan import plan_data, plan_outside
from benchmark.config.settings import home_expanded
from benchmark.datasets.importing.problems import DataError
from benchmark.errors import UserError, explain
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "data", __doc__)
    if "out_dir" in arguments.values:
        return _export(arguments)
    try:
        cells, site = plan_data(arguments)
    except DataError as error:
        raise UserError(error.listing()) from error

    import torch  # This takes seconds, which a mistyped name need not wait for.

    from benchmark.datasets.loading import corrupted, load_data, summary
    from benchmark.evaluation.extractors import build_extractor
    from benchmark.evaluation.metrics import not_computed

    problems: dict[str, None] = {}
    with_weights = "extractor" in arguments.values
    for cell in cells:
        try:
            data, labels = corrupted(cell, load_data(cell, site.data_dir, site))
            print(summary(cell.dataset.label, data, cell.annotation.label, labels), flush=True)
            for what in not_computed(cell, data):
                print(f"  {what}")
            if with_weights:
                cpu, with_weights = torch.device("cpu"), False
                extractor = build_extractor(cell, data.for_scoring, site.cache_dir, cpu, site)
                print(f"{cell.extractor.label}: the weights load. SHA-256 {extractor.sha256}")
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            problems[message] = None
    for message in problems:
        print(f"error: {message}", file=sys.stderr)
    return 2 if problems else 0


def _export(arguments: Arguments) -> int:
    cell, site, s = plan_outside(arguments, {"out_dir": None})

    from benchmark.outside.task import export_task

    typed = {key: x for key, x in arguments.values.items() if key != "out_dir"}
    print(export_task(cell, site, home_expanded(s["out_dir"]), typed), end="")
    return 0


if __name__ == "__main__":
    run_command(main)
