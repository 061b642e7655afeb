"""Pictures of samples that are latents: the nearest real photographs, or images drawn for them."""

import torch
from torch import Tensor

from baselines.pretrained.drawing import draw
from baselines.pretrained.unet import FrozenUNet
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.spaces import FeatureSpace
from benchmark.errors import UserError
from benchmark.evaluation.inference import Predictor
from benchmark.evaluation.judges import Judging, load_judge_encoder
from benchmark.evaluation.metrics import agreement_percent
from benchmark.evaluation.scores import Scores
from benchmark.training.build import build_model_files
from delta_core import to_uint8
from delta_core.support.seeding import derive_seed

DRAWN_A_CALL = {"cpu": 5, "cuda": 40}


class Pictures:
    def __init__(self, cell: Cell, data: ImageSet, space: FeatureSpace, site: Site) -> None:
        self.cell, self.data, self.space = cell, data, space
        if not cell.evaluation.drawn_per_class:
            return
        if not data.train.truth_is_known:
            raise UserError("evaluation.drawn_per_class needs true labels, for its judge")
        self._judge_encoder = load_judge_encoder(cell, site)
        if self._judge_encoder.name == space.encoder.name:
            raise UserError(
                f"{space.encoder.name} steers the pictures, so it cannot judge them too.\n"
                "Name another evaluation.judge_encoder."
            )
        try:
            self._unet = FrozenUNet(build_model_files(str(cell.evaluation.generator), site))
        except ValueError as error:
            raise UserError(f"evaluation.generator: {error}") from error

    def of(
        self, latents: Tensor, scores: Scores, predictor: Predictor, cache: FeatureCache
    ) -> Tensor:
        """Return uint8 tiles for rows x classes of latents, and note in `scores` what they show."""
        assert scores.sample_grid is not None
        if count := self.cell.evaluation.drawn_per_class:
            tiles = self._drawn(latents[:count].flatten(0, 1), predictor, cache)
            judged = self._judged(tiles, latents.shape[1], scores, cache)
            scores.sample_grid |= {"shows": "drawn", "judged": judged.tolist()}
            return tiles.unflatten(0, judged.shape)
        held_out = len(self.data.test) > 0
        split = self.data.test if held_out else self.data.train
        real = self.space.inputs(split, cache).flatten(1)
        scores.sample_grid["shows"] = "nearest" if held_out else "nearest_training"
        nearest = torch.cdist(latents.flatten(2), real).argmin(dim=2)
        return torch.from_numpy(split.images[nearest.numpy()])

    def _drawn(self, latents: Tensor, predictor: Predictor, cache: FeatureCache) -> Tensor:
        """At one seed, every method's pictures start from the same noise."""
        seeds = [derive_seed(self.cell.seed, "picture", row) for row in range(len(latents))]
        models = self._unet, self.space.encoder, self.space.projection(cache)

        def some(rows: slice) -> Tensor:
            wanted = latents[rows].to(cache.device)
            return to_uint8(draw(*models, wanted, seeds[rows], cache.autocast)).cpu()

        return predictor.in_chunks("drawing", some, len(seeds), DRAWN_A_CALL[cache.device.type])

    def _judged(self, tiles: Tensor, columns: int, scores: Scores, cache: FeatureCache) -> Tensor:
        """Return rows x classes of verdicts, by another encoder than the one that steered them."""
        about = {"generator": self._unet.files.name, "judge": self._judge_encoder.name}
        judging = Judging(self.data, self.cell.evaluation.judge_images, about)
        logits = judging.logits_by(self._judge_encoder, tiles, cache)
        consistency = agreement_percent(logits, torch.arange(len(tiles)) % columns)
        scores.protocol["pictures"] = about | {"images": len(tiles), "consistency": consistency}
        return logits.argmax(dim=1).view(-1, columns)
