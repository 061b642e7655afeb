"""Pictures of samples that are latents: the nearest real photographs, or images drawn for them."""

import torch
from torch import Tensor

from baselines.pretrained.drawing import draw
from baselines.pretrained.unet import FrozenUNet
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache, encoded
from benchmark.datasets.image_set import ImageArray, ImageSet
from benchmark.datasets.spaces import FeatureSpace
from benchmark.errors import UserError
from benchmark.evaluation.extractors import LinearJudge, judge_splits, load_judge_encoder
from benchmark.evaluation.inference import Predictor, in_chunks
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
        """uint8 tiles for rows x classes of latents. `scores` is told what they are."""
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
        return torch.from_numpy(split.images)[torch.cdist(latents.flatten(2), real).argmin(dim=2)]

    def _drawn(self, latents: Tensor, predictor: Predictor, cache: FeatureCache) -> Tensor:
        """At one seed, every method's pictures start from the same noise."""
        seeds = [derive_seed(self.cell.seed, "picture", row) for row in range(len(latents))]
        models = self._unet, self.space.encoder, self.space.projection(cache)

        def some(rows: slice) -> Tensor:
            wanted = latents[rows].to(cache.device)
            return to_uint8(draw(*models, wanted, seeds[rows], cache.autocast)).cpu()

        size = DRAWN_A_CALL[cache.device.type]
        return in_chunks("drawing", some, len(seeds), size, predictor.shards, predictor.on_progress)

    def _judged(self, tiles: Tensor, columns: int, scores: Scores, cache: FeatureCache) -> Tensor:
        """rows x classes, by a linear judge on another encoder than the one that steered them."""
        encoder, e = self._judge_encoder, self.cell.evaluation
        train, test = judge_splits(self.data, e.judge_images)
        features, true = cache(encoder, ImageArray(train.images)), torch.from_numpy(train.labels)
        judge = LinearJudge(features, true, self.data.num_classes)
        logits = judge.logits(encoded(encoder, tiles.to(cache.device), cache.autocast))
        scores.protocol["pictures"] = about = {
            "generator": self._unet.files.name,
            "judge": encoder.name,
            "images": len(tiles),
            "consistency": agreement_percent(logits, torch.arange(len(tiles)) % columns),
        }
        if len(test):
            seen = judge.logits(cache(encoder, ImageArray(test.images)))
            about["judge_accuracy"] = agreement_percent(seen, torch.from_numpy(test.labels))
        return logits.argmax(dim=1).view(-1, columns)
