"""Time training steps, the loop and the classifier, each against its plain counterpart.

  delta-bench speed
  delta-bench speed parts=[steps] profile=small batch_size=16 rounds=10 format=json
  delta-bench speed parts=[throughput]

By default it times parts=[steps,loop,classifier] and takes the median of rounds=3. On a CPU, the
paper's network gets batches of 4 unless you set batch_size. In the JSON, step_cost_vs_edm is each
method's time over that of an ordinary diffusion step.

The part `throughput` times each method's step, and the sampler, in two ways: plain (float32, and
computed as in EDM's release) and eager (as a cell runs by default). With compile=true, it times the
compiled step too. Warming up is never timed.
"""

import json
from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.config.speed_plans import plan_speed
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    plan = plan_speed(parse_arguments(argv, "speed", __doc__))

    from benchmark.diagnostics.speed_benchmark import measure, show  # It imports torch.

    figures = measure(plan)
    if plan.format == "json":
        print(json.dumps(figures, indent=2))
    else:
        show(figures)
    return 0


if __name__ == "__main__":
    run_command(main)
