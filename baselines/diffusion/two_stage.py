"""Our control: a classifier relabels the images, and plain EDM trains on its labels.

It reuses the classifier of a finished cell with the same settings and precision, if there is one.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from baselines.diffusion.staged import Staged, require_predictor
from baselines.linear_probe import LinearProbe
from baselines.pretrained.probe import Probe
from delta_core import (
    Batch,
    DiffusionSettings,
    Losses,
    Method,
    Naive,
    Stage,
    Step,
    WeakLabels,
    splittable,
)
from delta_core.labels import one_hot
from delta_core.losses import denoising_loss


class TwoStage(Staged, Naive):
    takes = frozenset({"noisy", "ambiguous", "semi"})
    favours_labelled = False  # By the time that it trains, every image has a label.
    relabelled: Tensor

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: DiffusionSettings | None = None,
        *,
        classifier: Stage,
    ) -> None:
        require_predictor(classifier)
        super().__init__(network, labels, settings, {"classifier": classifier})
        self.register_buffer("relabelled", labels.mask.clone())

    def after_stage(self, name: str, everything: Iterable[Batch]) -> None:
        """Give each image its likeliest class. Only a trusted label limits the choice."""
        super().after_stage(name, everything)
        # The probe's posterior has weighed the label already.
        if isinstance(helper := self.helpers[name], Probe | LinearProbe):
            self.relabelled.copy_(one_hot(helper.posterior.argmax(dim=1), self.num_classes))
            return
        for batch in everything:
            allowed = batch.labels.mask | batch.labels.doubtful[:, None]
            logits = self.helper(name, Method).predict(batch.images)
            best = logits.masked_fill(~allowed, -torch.inf).argmax(dim=1, keepdim=True)
            self.relabelled[batch.indices] = torch.zeros_like(allowed).scatter(1, best, True)

    def relabelling_classifier(self) -> Method:
        return self.helper("classifier", Method)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        condition = self.relabelled[batch.indices].to(images)[:, None]
        denoised = self.denoiser(noised, sigma, condition, **augmentation)[:, 0]
        loss = denoising_loss(denoised, images, sigma)
        if isinstance(helper := self.helpers["classifier"], LinearProbe):
            loss = loss * helper.belongs[batch.indices]  # An image of no class teaches none.
        return Losses({"generative": loss.mean()})
