"""Write a finished run as a diffusers pipeline, which works without this package.

  delta-bench export run=results/NAME out_dir=my_model

The folder has safetensors weights, the network's code and a model card, whose example loads it
with DiffusionPipeline.from_pretrained(DIR, trust_remote_code=True). By default it is `pipeline` in
the run's folder. A run of your own method needs the --config-dir that it was trained with.
"""

from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_inference
from benchmark.config.settings import home_expanded
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    run, site, s = plan_inference(parse_arguments(argv, "export", __doc__), {"out_dir": None})
    out_dir = home_expanded(s["out_dir"]) if s["out_dir"] else run / "pipeline"

    from benchmark.models.exporting.writing import export_run  # torch takes seconds to import

    export_run(run, site, out_dir)
    print(f"Pipeline:   {out_dir}\nModel card: {out_dir / 'README.md'}")
    return 0


if __name__ == "__main__":
    run_command(main)
