"""Writing the folder that diffusers loads: the code, the weights and a model card."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
from safetensors.torch import save
from torch import Tensor

from benchmark.config.cell import locate
from benchmark.errors import UserError
from benchmark.evaluation.pictures import Imager
from benchmark.models.exporting.sources import copied_sources, copy_name
from benchmark.models.saved_model import network_arguments, require_replaceable, why_no_samples
from benchmark.support.files import write_atomically
from benchmark.support.revision import version
from benchmark.training.stored_run import StoredRun
from delta_core import DiffusionMethod, WeakLabels
from delta_core.diffusion.augmentation import AUGMENTATION_INPUTS
from delta_core.networks.diffusers_unet import DiffusersUNet
from delta_core.training.model import NETWORKS, samples_plainly

HERE = Path(__file__).parent
COMPONENT, PICTURES = f"{__package__}.denoiser", f"{__package__}.pictures"
CARD = "README.md"
HASH = "[0-9a-f]" * 8


def export_run(
    run: StoredRun,
    imager: Imager,
    out_dir: Path,
    card_texts: Mapping[str, str],
    overwrite: bool = False,
) -> None:
    """Write the pipeline, over any earlier one. The index comes last, and makes it loadable."""
    _require_free(out_dir)
    card = _model_card(run, imager, card_texts)
    require_replaceable([] if overwrite else [out_dir / CARD], lambda path: _is_ours(path, card))
    modules, component = _component(run, imager)
    sources = copied_sources(COMPONENT, *modules)
    # diffusers imports by a file's name, so without this two exports would share their code.
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:8]
    entry, package = f"denoiser_{digest}", f"code_{digest}"
    index = {"_class_name": ["pipeline", "WeakLabelPipeline"], "unet": [entry, "ClassDenoiser"]}
    files: dict[str, str | bytes] = {
        f"unet/{entry}.py": _entry_source(package, sorted(sources)),
        **{f"unet/{package}/{name}.py": source for name, source in sources.items()},
        **component,
        "pipeline.py": (HERE / "pipeline.py").read_bytes(),
        "result.json": run.result.read_bytes(),
        CARD: card + _seal(card),
        "model_index.json": _json(index),
    }
    for name, content in files.items():
        write_atomically(out_dir / name, content)
    for earlier in set(out_dir.glob(f"unet/denoiser_{HASH}.py")) - {out_dir / f"unet/{entry}.py"}:
        shutil.rmtree(
            earlier.with_name(earlier.stem.replace("denoiser", "code")), ignore_errors=True
        )
        earlier.unlink()


def _seal(card: str) -> str:
    """This last line shows a later export whether anyone has edited the card."""
    return f"\n<!-- as exported: {hashlib.sha256(card.encode()).hexdigest()[:16]} -->\n"


def _is_ours(path: Path, card: str) -> bool:
    found = path.read_text(encoding="utf-8", errors="replace")
    body = found[: -len(_seal(""))]
    return found in (card, body + _seal(body))


def _entry_source(package: str, modules: list[str]) -> str:
    lines = [f"from .{package}.{copy_name(COMPONENT)} import ClassDenoiser", ""]
    lines += ["if False:  # diffusers finds only the files that this one names."]
    lines += [f"    from .{package}.{module} import *" for module in modules]
    return "\n".join(lines) + "\n"


def _require_free(out_dir: Path) -> None:
    if out_dir.exists() and not out_dir.is_dir():
        raise UserError(f"out_dir={out_dir} is not a folder")
    if any(out_dir.glob("[!.]*")) and not any(out_dir.glob(f"unet/denoiser_{HASH}.py")):
        raise UserError(f"out_dir={out_dir} holds other files. Name a new or an empty folder.")


def _component(run: StoredRun, imager: Imager) -> tuple[list[str], dict[str, str | bytes]]:
    """Return the modules that it needs, and the files of its config and weights."""
    method, written = run.method, run.cell.method.arguments.get("network")
    if not (isinstance(method, DiffusionMethod) and samples_plainly(method) and written):
        why = "has a sampler, a guide or a class code of its own"
        why = why if method.can_sample else why_no_samples(run)
        raise UserError(f"method {run.cell.method.name} {why}, so it cannot be exported")
    builder, space = _builder(method, written), run.cell.training.space or imager.autoencoder
    shape = space.shape if space else run.image_shape
    config: dict[str, Any] = {
        "_class_name": "ClassDenoiser",
        "network": _name(builder),
        "arguments": network_arguments(method, written),
        "class_names": list(run.class_names),
        "image_shape": list(shape),
        "sampler_steps": run.heun_steps,
        "augmentation_inputs": 0 if method.settings.augment is None else AUGMENTATION_INPUTS,
    }
    tensors = {**method.teacher.state_dict(prefix="denoiser."), "log_prior": method.log_prior}
    rebuilt = builder(shape, len(run.class_names), **config["arguments"])
    if type(rebuilt) is not type(method.teacher.network):
        raise UserError(
            f"method {run.cell.method.name} wraps its network, so it cannot be exported"
        )
    modules = [builder.__module__]
    if space:
        config["pictures"], more, needed = _pictures(imager)
        tensors |= {f"imager.{name}": x for name, x in more.items()}
        modules += needed
    return modules, {
        "unet/config.json": _json(config),
        "unet/diffusion_pytorch_model.safetensors": save(
            {name: x.contiguous().clone() for name, x in tensors.items()}, {"format": "pt"}
        ),
    }


def _builder(method: DiffusionMethod, written: Mapping[str, Any]) -> Any:
    is_tuned = isinstance(method.teacher.network, DiffusersUNet)
    return DiffusersUNet if is_tuned else locate("network", written["_target_"])


def _name(builder: Any) -> str:
    return f"{copy_name(builder.__module__)}.{builder.__name__}"


def _pictures(imager: Imager) -> tuple[dict[str, Any], dict[str, Tensor], list[str]]:
    """Return the config, the tensors and the modules of a `Pictures` that does as `imager`."""
    arguments: dict[str, Any] = {"channels": imager.image_shape[0]}
    arguments |= dict.fromkeys(["renderer", "autoencoder"])
    tensors, modules = dict[str, Tensor](), [PICTURES]
    if imager.autoencoder:
        coder = imager.autoencoder.autoencoder
        arguments["autoencoder"] = {k: x for k, x in coder.config.items() if k[0] != "_"}
        tensors |= coder.network.state_dict(prefix="autoencoder.")
    if (renderer := imager.renderer) and imager.projection and imager.cell:
        painter, written = renderer.painter, imager.cell.method.arguments["network"]
        builder = _builder(renderer, written)
        arguments["renderer"] = {
            "network": _name(builder),
            "arguments": network_arguments(renderer, written),
            "guide": painter.guide and painter.guide.arguments,
            "how": asdict(painter.settings),
            **{"shape": painter.shape, "basis_shape": painter.basis.shape},
            "sample_dims": imager.projection.basis.shape[1],
        }
        tensors |= renderer.teacher.state_dict(prefix="denoiser.") | asdict(imager.projection)
        tensors |= painter.state_dict(prefix="painter.")
        modules.append(builder.__module__)
    return {"class": f"{copy_name(PICTURES)}.Pictures", "arguments": arguments}, tensors, modules


def _model_card(run: StoredRun, imager: Imager, texts: Mapping[str, str]) -> str:
    (channels, height, width), training = imager.image_shape, run.cell.training
    template = (HERE / "model_card.md").read_text(encoding="utf-8")
    options: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True}
    return jinja2.Template(template, undefined=jinja2.StrictUndefined, **options).render(
        texts,
        size=f"{height}x{width} {'grey' if channels == 1 else 'colour'}",
        labels=_described(run.labels),
        own=type(getattr(run.method.teacher, "network", None)) not in NETWORKS.values(),
        version=version(),
        drawn_by=" and ".join(imager.pretrained),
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
