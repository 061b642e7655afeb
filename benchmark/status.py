"""Show the state of each cell of a grid. It takes the same settings as the sweep.

python -m benchmark.status +grid=table1
python -m benchmark.status +grid=ambiguous seeds=[0,1,2] format=json
"""

from collections.abc import Sequence

from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_grid
from benchmark.reporting.states import show_states
from benchmark.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    show_states(plan_grid(parse_arguments(argv, "status", __doc__), default_grid="all"))
    return 0


if __name__ == "__main__":
    run_command(main)
