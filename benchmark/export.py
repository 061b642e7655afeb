"""Write a finished run as a diffusers pipeline, which works without this package.

  delta-bench export run=results/NAME out_dir=my_model

The folder has safetensors weights, the network's code and a model card, whose example loads it
with DiffusionPipeline.from_pretrained(DIR, trust_remote_code=True). By default it is `pipeline` in
the run's folder. A run of your own method needs the --config-dir that it was trained with.
A run of profile latent takes its renderer along, or another one that renderer=DIR names.
A model card that you have edited is replaced only with overwrite=true.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from benchmark.config.arguments import parse_arguments
from benchmark.config.cell import Cell
from benchmark.config.plan import plan_inference
from benchmark.config.settings import flatten, home_expanded
from benchmark.errors import UserError
from benchmark.support.terminal import run_command

MOST_CLASSES_NAMED = 100


def main(argv: Sequence[str] | None = None) -> int:
    defaults = {"out_dir": None, "overwrite": False, "renderer": None}
    folder, site, s = plan_inference(parse_arguments(argv, "export", __doc__), defaults)
    out_dir = home_expanded(s["out_dir"]) if s["out_dir"] else folder / "pipeline"
    if find_spec("diffusers") is None:
        raise UserError(
            "export needs diffusers.\nIn the checkout, run: pip install '.[pretrained]'"
        )

    import torch  # It takes seconds, so a mistake in the settings is found first.

    from benchmark.models.exporting.writing import export_run
    from benchmark.models.saved_model import imager_of
    from benchmark.training.stored_run import open_run

    run = open_run(folder, site, cpu := torch.device("cpu"))
    imager = imager_of(run, site, cpu, s["renderer"])
    texts = _card_texts(run.result, run.cell, run.class_names)
    export_run(run, imager, out_dir, texts, s["overwrite"])
    print(f"Pipeline:   {out_dir}\nModel card: {out_dir / 'README.md'}")
    return 0


def _card_texts(result: Path, cell: Cell, names: Sequence[str]) -> dict[str, str]:
    """Describe the run for its model card, in Markdown and in the words of the reports."""
    from benchmark.reporting.formats import markdown, markdown_text
    from benchmark.reporting.results import Run, describe_overrides
    from benchmark.reporting.table import build_tables

    scored = Run.of_file(result)
    more = f" and {len(rest)} more" if (rest := names[MOST_CLASSES_NAMED:]) else ""
    settings = {key: x for key, x in flatten(cell.method.arguments) if x is not None}
    texts = {
        "method": scored.method_label,
        **{part: scored.display[part]["label"] for part in ("dataset", "annotation")},
        "classes": ", ".join(names[:MOST_CLASSES_NAMED]) + more,
        "changes": describe_overrides(scored.overrides),
        "settings": describe_overrides(settings),
        "pretrained": " and ".join(scored.pretrained),
        "profile": scored.profile,
    }
    table = markdown(build_tables([scored], "Scores"))
    return {key: markdown_text(text) for key, text in texts.items()} | {"table": table}


if __name__ == "__main__":
    run_command(main)
