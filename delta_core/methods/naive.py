"""Plain conditional diffusion training on whatever labels there are."""

from delta_core.labels import LABEL_KINDS
from delta_core.losses import denoising_loss
from delta_core.methods.base import Batch, Losses, Step, splittable
from delta_core.methods.diffusion import DiffusionMethod


class Naive(DiffusionMethod):
    """The loss is Eq. 17 alone. The condition is the label's mask divided by its size."""

    takes = LABEL_KINDS
    cuda_graphs = True

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        condition = batch.labels.uniform()[:, None]
        denoised = self.denoiser(noised, sigma, condition, **augmentation)[:, 0]
        return Losses({"generative": denoising_loss(denoised, images, sigma).mean()})


class EDM(Naive):
    """`Naive` on clean labels, which gives Table 1's Clean column."""

    takes = frozenset({"clean"})
