"""`render=true`: giving each cell on features the renderer that turns its samples into images.

The renderer is a cell of its own, on the same images. Its profile says how pictures are scored.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.config.cell import Cell, is_classifier
from benchmark.config.composer import Composer
from benchmark.config.metadata import AS_WRITTEN, is_folder
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

SWITCH, PREFIX = "render", "renderer."
USUAL_PROFILE = "pretrained"
LEAST_AUTOENCODED_SIDE, PRETRAINED_SHAPE = 64, (3, 32)
# These settings of an evaluation are about its pictures, and so are the same for both cells.
SCORING = ["samples_per_class", "k", "classes"]
SCORING += ["judge", "judge_encoder", "judge_side", "judge_images"]
OF_PICTURES = ("extractor.", *(f"evaluation.{key}" for key in SCORING))
# A profile may set these for a built-in dataset, and the renderer's must not set them otherwise.
OF_IMAGES = ("train_images", "test_images", "side")


class RenderingComposer(Composer):
    """`renderer.KEY=VALUE` reaches the renderer's cell as KEY=VALUE."""

    def __init__(
        self,
        catalogue: Catalogue,
        profile: str,
        extractor: str | None,
        overrides: Mapping[str, Any],
        cache_dir: Path | None = None,
        download: bool = True,
    ) -> None:
        own, self._typed = _apart(overrides)
        super().__init__(catalogue, profile, None, own, cache_dir, download)
        self._renderers_extractor, self._models = extractor, (cache_dir, download)
        theirs = str(self._typed.get(f"{PREFIX}profile", USUAL_PROFILE))
        self.all_cores = bool(catalogue.load("profile", theirs).get("all_cores"))
        self._renderers: dict[str, tuple[Cell, Composer]] = {}

    def cell(
        self,
        dataset: str,
        annotation: str,
        method: str,
        seed: int,
        varied: Mapping[str, Any] | None = None,
    ) -> Cell:
        own, theirs = _apart(varied or {})
        cell, theirs = super().cell(dataset, annotation, method, seed, own), theirs | self._typed
        if cell.training.space is None:
            raise UserError(f"{SWITCH}=true goes with profile=latent, whose samples are features")
        if cell.evaluation.study:
            return cell
        renderer = self._renderer(cell, own | dict(self._overrides), theirs)
        # A classifier needs no renderer, but shares a table only with cells of the same settings.
        samples = cell.method.declares.samples and not is_classifier(cell.method)
        named = {"folder": renderer.folder_name, "evaluation_id": renderer.evaluation_id}
        scoring = {key: getattr(renderer.evaluation, key) for key in SCORING}
        return replace(
            cell,
            extractor=renderer.extractor,
            evaluation=replace(cell.evaluation, renderer=named, **scoring),
            overrides=cell.overrides | {SWITCH: True} | theirs,
            renderer=renderer if samples else None,
        )

    def _renderer(self, cell: Cell, own: Mapping[str, Any], theirs: Mapping[str, Any]) -> Cell:
        """It never sees the images that the cell is tested on. Labels and seeds share it."""
        training, space = cell.training, cell.training.space
        assert space is not None
        typed = {key.removeprefix(PREFIX): x for key, x in theirs.items()}
        profile, method = str(typed.pop("profile", USUAL_PROFILE)), typed.pop("method", None)
        dataset = self.catalogue.load("dataset", cell.dataset.name).get("_images_")
        given = {k: x for k, x in own.items() if k.startswith("dataset.")}
        given = {k: x for k, x in given.items() if not dataset or k != "dataset.variant"}
        arguments = cell.dataset.arguments
        given |= {f"dataset.{key}": arguments[key] for key in OF_IMAGES if key in arguments}
        given |= {"dataset.val_per_class": cell.val_per_class} if cell.val_per_class else {}
        given |= {"resolution": training.resolution, "split": training.split}
        given |= {"method.encoder": space.encoder, "method.side": space.side}
        given |= {"method.dims": space.dims}
        # A folder's test images depend on whether its labels are taken as they are.
        annotation = cell.annotation.name if cell.annotation.target == AS_WRITTEN else "clean"
        names = dataset or cell.dataset.name, annotation, str(method or _usual_method(cell))
        if (key := repr((names, profile, given, typed))) not in self._renderers:
            about = self.catalogue, profile, self._renderers_extractor, given | typed
            composer = Composer(*about, *self._models)
            if is_folder(cell.dataset.settings()):
                composer.folders = self.folders  # It has read the folder already.
            self._renderers[key] = composer.cell(*names, seed=0), composer
        return self._renderers[key][0]

    def check_overrides_matched(
        self, command_keys: Iterable[str], swept: Iterable[str] = ()
    ) -> None:
        super().check_overrides_matched(command_keys, _apart(dict.fromkeys(swept))[0])
        composers = [composer for _, composer in self._renderers.values()]
        seen = {key for composer in composers for key in composer.seen_keys}
        for composer in composers:
            composer.seen_keys = seen  # A setting need suit only one of the renderers.
            composer.check_overrides_matched(["profile", "method"])


def _apart(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the cell's own settings, and those that go to its renderer."""
    theirs = {key: x for key, x in values.items() if key.startswith((PREFIX, *OF_PICTURES))}
    return {key: x for key, x in values.items() if key not in theirs}, theirs


def _usual_method(cell: Cell) -> str:
    """The U-Net knows CIFAR-10, so a user's own images get it only by name."""
    side = cell.training.resolution
    if side >= LEAST_AUTOENCODED_SIDE:
        return "renderer_dit"
    channels = cell.dataset.hints.get("_size_", {}).get("channels")
    fits = (channels, side) == PRETRAINED_SHAPE and not is_folder(cell.dataset.settings())
    return "renderer_unet" if fits else "renderer_pixels"


def renderers_of(cells: Iterable[Cell]) -> list[Cell]:
    return list({x.evaluation_id: x for cell in cells if (x := cell.renderer)}.values())
