"""Download, verify and summarise a dataset; with none named, all of the paper's.

  python -m benchmark.data dataset=cifar10n dataset.variant=worst
  python -m benchmark.data dataset=cifar10 annotation=asym40 data_dir=/datasets
  python -m benchmark.data extractor=inception
  python -m benchmark.data dataset=folder dataset.images=photos dataset.labels=labels.csv

docs/datasets.md lists the datasets and their files, and docs/own_data.md explains your own.
"""

import sys
from collections.abc import Sequence

from benchmark.errors import UserError, explain
from benchmark.folders.findings import DataError
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_data
from benchmark.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "data", __doc__)
    try:
        cells, site = plan_data(arguments)
    except DataError as error:
        raise UserError(error.listing()) from error

    import torch  # takes seconds, which a mistyped name need not wait for

    from benchmark.datasets.summary import summary
    from benchmark.training.build import build_extractor, build_labels, load_data
    from benchmark.training.measurable import not_computed

    problems: dict[str, None] = {}
    with_weights = "extractor" in arguments.values
    for cell in cells:
        try:
            data = load_data(cell, site.data_dir, site)
            labels = build_labels(cell, data)
            print(summary(cell.dataset.label, data, cell.annotation.label, labels), flush=True)
            for what in not_computed(cell, data):
                print(f"  {what}")
            if with_weights:
                cpu, with_weights = torch.device("cpu"), False
                extractor = build_extractor(cell, data, site.cache_dir, cpu, site)
                print(f"{cell.extractor.label}: the weights load. SHA-256 {extractor.sha256}")
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            problems[message] = None
    for message in problems:
        print(f"error: {message}", file=sys.stderr)
    return 2 if problems else 0


if __name__ == "__main__":
    run_command(main)
