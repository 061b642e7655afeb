"""Draw images from a finished run: a folder for each class, and a grid.

  delta-bench sample run=results/NAME
  delta-bench sample run=results/NAME classes=[cat,dog] count=100 seed=1 out_dir=drawn
  delta-bench sample run=results/NAME sampler=ipndm sampler_steps=12 guidance=2 layout=imagefolder

By default it draws count=8 images of every class, with seed=0, into the folder `generated` of the
run. A run of your own method needs the --config-dir that it was trained with. A run of profile
latent draws through its renderer, or through another one that renderer=DIR names.
docs/sampling.md explains sampler=, guidance=, guidance_interval= and layout=. It replaces its own
earlier images, and any other file only with overwrite=true.
"""

from collections.abc import Sequence
from functools import partial

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_inference
from benchmark.config.settings import SAMPLING, home_expanded, require_choice, require_count
from benchmark.support.terminal import progress_bars, run_command


def main(argv: Sequence[str] | None = None) -> int:
    defaults = {"classes": None, "count": 8, "seed": 0, "out_dir": None, "layout": "numbered"}
    defaults |= {"overwrite": False, "renderer": None}
    defaults |= dict.fromkeys(SAMPLING)
    run, site, s = plan_inference(parse_arguments(argv, "sample", __doc__), defaults)
    require_count("count", s["count"])
    require_count("seed", s["seed"], least=0)
    require_choice("layout", s["layout"], "numbered", "imagefolder")
    usual = run / ("generated" if s["layout"] == "numbered" else "imagefolder")
    out_dir = home_expanded(s["out_dir"]) if s["out_dir"] else usual

    from benchmark.models.sampling import write_samples  # torch takes seconds to import.
    from benchmark.models.saved_model import open_for_use

    with progress_bars() as bars:
        opened = open_for_use(run, site, partial(bars.update, run.name))
        grid = write_samples(*opened, site, out_dir, s)
    print(f"Images: {out_dir}, {s['count']} in each class's folder")
    if grid:
        print(f"Grid:   {grid}")
    return 0


if __name__ == "__main__":
    run_command(main)
