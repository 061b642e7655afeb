"""Try every method on a GPU, time the paper's network, and write what happened to one file.

  delta-bench gpu
  delta-bench gpu minutes=30 methods=[delta,elr]

It downloads nothing, and leaves out whatever has not ended after minutes=8. It writes
gpu_report.json into results_dir, and estimates of cost then use the speeds in that. With no GPU, it
times the `quick` profile's network, compiles it only with compile=true, and writes cpu_report.json.
"""

from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.config.speed_plans import plan_gpu_report
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    plan = plan_gpu_report(parse_arguments(argv, "gpu", __doc__))

    from benchmark.diagnostics.gpu_report import show, write_report  # It imports torch.

    report, path = write_report(plan)
    show(report)
    print(f"\nWritten: {path}")
    return 1 if report["failed"] else 0


if __name__ == "__main__":
    run_command(main)
