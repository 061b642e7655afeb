"""Writing the folder that diffusers loads: the code, the weights and a model card."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import torch
from safetensors.torch import save

from benchmark.config.cell import locate
from benchmark.config.settings import flatten
from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.models.exporting.joining import joined_source
from benchmark.models.saved_model import StoredRun, network_arguments, open_run, require_pixels
from benchmark.reporting.formats import markdown, markdown_text
from benchmark.reporting.results import Run, describe_overrides
from benchmark.reporting.table import build_tables
from benchmark.support.files import write_atomically
from benchmark.support.revision import version
from delta_core import DiffusionMethod, WeakLabels
from delta_core.diffusion.augmentation import AUGMENTATION_INPUTS
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.training.model import NETWORKS, samples_plainly

HERE = Path(__file__).parent
INDEX, PIPELINE = "model_index.json", ["pipeline", "WeakLabelPipeline"]
CODE = f"unet/denoiser_{'[0-9a-f]' * 8}.py"  # the first file that an export writes
MOST_CLASSES_NAMED = 100


def export_run(folder: Path, site: Site, out_dir: Path) -> None:
    """An earlier export in `out_dir` is replaced. The index comes last, and makes it loadable."""
    if find_spec("diffusers") is None:
        raise UserError(
            "export needs diffusers.\nIn the checkout, run: pip install '.[pretrained]'"
        )
    _require_free(out_dir)
    run = open_run(folder, site, torch.device("cpu"))
    require_pixels(run.cell)
    code, component = _component(run)
    # diffusers imports by the file's name, so two exports would replace each other's code.
    module = f"denoiser_{hashlib.sha256(code.encode()).hexdigest()[:8]}"
    earlier = set(out_dir.glob(CODE)) - {out_dir / f"unet/{module}.py"}
    files: dict[str, str | bytes] = {
        f"unet/{module}.py": code,
        **component,
        "pipeline.py": (HERE / "pipeline.py").read_bytes(),
        "result.json": run.result.read_bytes(),
        "README.md": model_card(run),
        INDEX: _json({"_class_name": PIPELINE, "unet": [module, "ClassDenoiser"]}),
    }
    for name, content in files.items():
        write_atomically(out_dir / name, content)
    for path in earlier:
        path.unlink()


def _require_free(out_dir: Path) -> None:
    if out_dir.exists() and not out_dir.is_dir():
        raise UserError(f"out_dir={out_dir} is not a folder")
    if any(out_dir.glob("[!.]*")) and not any(out_dir.glob(CODE)):
        raise UserError(f"out_dir={out_dir} holds other files. Name a new or an empty folder.")


def _component(run: StoredRun) -> tuple[str, dict[str, str | bytes]]:
    """Its code, and its other files."""
    from benchmark.models.exporting import denoiser  # it imports diffusers

    method, written = run.method, run.cell.method.arguments.get("network")
    if not (isinstance(method, DiffusionMethod) and samples_plainly(method) and written):
        why = (
            "has a sampler, a guide or a class code of its own"
            if method.can_sample
            else "only classifies"
        )
        raise UserError(f"method {run.cell.method.name} {why}, so it cannot be exported")
    is_tuned = isinstance(method.teacher.network, DiffusersUNet)
    builder = DiffusersUNet if is_tuned else locate("network", written["_target_"])
    config: dict[str, Any] = {
        "_class_name": "ClassDenoiser",
        "network": builder.__name__,
        "arguments": network_arguments(method, written),
        "class_names": list(run.class_names),
        "image_shape": list(run.image_shape),
        "sampler_steps": run.heun_steps,
        "augmentation_inputs": 0 if method.settings.augment is None else AUGMENTATION_INPUTS,
    }
    tensors = {**method.teacher.state_dict(prefix="denoiser."), "log_prior": method.log_prior}
    rebuilt = builder(run.image_shape, len(run.class_names), **config["arguments"])
    if type(rebuilt) is not type(method.teacher.network):
        raise UserError(
            f"method {run.cell.method.name} wraps its network, so it cannot be exported"
        )
    return joined_source([builder, denoiser.ClassDenoiser]), {
        "unet/config.json": _json(config),
        "unet/diffusion_pytorch_model.safetensors": save(
            {name: x.contiguous().clone() for name, x in tensors.items()}, {"format": "pt"}
        ),
    }


def model_card(run: StoredRun) -> str:
    scored, (channels, height, width) = Run.of_file(run.result), run.image_shape
    names, training = run.class_names, run.cell.training
    more = f" and {len(rest)} more" if (rest := names[MOST_CLASSES_NAMED:]) else ""
    texts = {
        "method": scored.method_label,
        **{part: scored.display[part]["label"] for part in ("dataset", "annotation")},
        "classes": ", ".join(names[:MOST_CLASSES_NAMED]) + more,
        "changes": describe_overrides(scored.overrides),
        "settings": describe_overrides(
            {key: x for key, x in flatten(run.cell.method.arguments) if x is not None}
        ),
        "pretrained": " and ".join(scored.pretrained),
        "profile": scored.profile,
    }
    template = (HERE / "model_card.md").read_text(encoding="utf-8")
    options: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True}
    return jinja2.Template(template, undefined=jinja2.StrictUndefined, **options).render(
        {key: markdown_text(text) for key, text in texts.items()},
        size=f"{height}x{width} {'grey' if channels == 1 else 'colour'}",
        labels=_described(run.labels),
        own=type(getattr(run.method.teacher, "network", None)) not in NETWORKS.values(),
        table=markdown(build_tables([scored], "Scores")),
        version=version(),
        steps=f"{training.steps:,}",
        batch_size=training.batch_size,
        seed=run.cell.seed,
    )


def _described(labels: WeakLabels) -> str:
    single = labels.mask.sum(dim=1) == 1
    counts = {
        "one label that may be wrong": single & labels.doubtful,
        "one label that is taken to be right": single & ~labels.doubtful,
        "a set of candidate classes": ~single & labels.labelled,
        "no label": ~labels.labelled,
    }
    parts = [f"{int(rows.sum()):,} had {what}" for what, rows in counts.items() if rows.any()]
    if len(parts) == 1:
        return f"All {parts[0].replace(' had', ' training images had', 1)}."
    return f"Of the {len(labels):,} training images, {', and '.join(parts)}."


def _json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"
