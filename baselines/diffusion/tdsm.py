"""TDSM (Na et al., 2024): a noisy label's score is a weighted sum of the clean classes' scores.

The weights come straight from Bayes' rule, where the released code inverts the transition matrix to
reach the same ones. How many classes pass `skip_threshold` depends on the data. So a step must wait
for the GPU, and its estimated cost is a guess; the log shows the count as `other_classes`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from baselines.diffusion.staged import Staged
from baselines.diffusion.tdsm_classifier import TransitionClassifier
from delta_core import Batch, DiffusionSettings, Losses, Stage, Step, WeakLabels, splittable
from delta_core.losses import mixture_loss
from delta_core.networks.dropout import rows_of_batch


@dataclass(frozen=True, kw_only=True)
class TDSMSettings(DiffusionSettings):
    skip_threshold: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "skip_threshold")


class TDSM(Staged):
    takes = frozenset({"clean", "noisy"})
    Settings = TDSMSettings
    settings: TDSMSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: TDSMSettings | None = None,
        *,
        classifier: Stage,
    ) -> None:
        super().__init__(network, labels, settings, {"classifier": classifier})
        self.helper("classifier", TransitionClassifier)

    @torch.no_grad()
    def weights(self, noised: Tensor, sigma: Tensor, labels: WeakLabels) -> Tensor:
        """Return w_y = S[y, z] p_y / sum_k S[k, z] p_k, for the given label z."""
        classifier = self.helper("classifier", TransitionClassifier)
        return classifier.log_joint(classifier.logits(noised, sigma), labels).softmax(dim=1)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        weights, given = self.weights(noised, sigma, batch.labels), batch.labels.uniform()
        # Only the given label has a gradient. A skipped class stays zero: its weight is dropped.
        denoised = self.denoiser(noised, sigma, given[:, None], **augmentation)
        denoised = denoised * given.reshape(*given.shape, *[1] * (images.ndim - 1))
        others = (weights > self.settings.skip_threshold) & ~batch.labels.mask
        rows, classes = others.nonzero().unbind(dim=1)
        if len(rows):
            start, size = (step.part.start, step.part.batch_size) if step.part else (0, len(images))
            conditions = torch.eye(self.num_classes, device=rows.device)[classes, None]
            with torch.no_grad(), rows_of_batch(start + rows, size):
                augmentation = {key: value[rows] for key, value in augmentation.items()}
                rest = self.denoiser(noised[rows], sigma[rows], conditions, **augmentation)[:, 0]
            denoised = denoised.index_put((rows, classes), rest)
        loss = mixture_loss(denoised, weights, images, sigma).mean()
        return Losses({"generative": loss}, {"other_classes": others.sum(dim=1).float().mean()})
