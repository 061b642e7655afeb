"""A posterior for noisy labels that is not the paper's: Bayes' rule with a learned noise model."""

import torch
from torch import Tensor, nn

from delta_core.support.devices import autocasting

PRIOR_IMAGES = 640
PRIOR_VERDICTS = 8  # A batch has about this many held-out images.


class Transition(nn.Module):
    """T[y, z] = p(given label z | true class y), learned by online EM. It needs no noise rate.

    The counts fade by `momentum` a step. They start as `PRIOR_IMAGES` images' worth of a matrix
    with `diagonal` on its diagonal.

    A young network's sharp logits sort the images by looks. T then takes the labels for noise, and
    a class that loses its images gets no gradient again. `floor` guards against both: no diagonal
    entry falls below it, and a class with under that share of its labels' count has them believed.
    """

    counts: Tensor

    def __init__(
        self, num_classes: int, diagonal: float = 0.8, momentum: float = 0.99, floor: float = 0.0
    ) -> None:
        super().__init__()
        start = torch.full((num_classes, num_classes), (1 - diagonal) / (num_classes - 1))
        self.register_buffer("counts", start.fill_diagonal_(diagonal) * PRIOR_IMAGES / num_classes)
        self.momentum, self.floor = momentum, floor

    @property
    def matrix(self) -> Tensor:
        # The clamp keeps a flip that has faded to zero possible, and an unseen class's row defined.
        return self._normalised(self.counts.clamp(min=1e-8))

    @property
    def diagonal(self) -> Tensor:
        return self.matrix.diagonal()

    def _normalised(self, counts: Tensor) -> Tensor:
        matrix = counts / counts.sum(dim=1, keepdim=True)
        if not self.floor:
            return matrix
        lacking = (self.floor - matrix.diagonal()).clamp(min=0) / (1 - self.floor)
        return (matrix + lacking.diag()) / (1 + lacking[:, None])

    def posterior(self, teacher_logits: Tensor, label: Tensor) -> Tensor:
        """In the E step, p(y | x, z) is proportional to T[y, z] p(y | x). `label` is one-hot."""
        with autocasting(label.device, None):
            posterior = (teacher_logits + (label @ self.matrix.T).log()).softmax(dim=1)
            if not self.floor:
                return posterior
            # A class is found to have this many images for each one that is labelled as it.
            found = self.counts.sum(dim=1) / self.counts.sum(dim=0).clamp(min=1e-8)
            trust = (1 - found / self.floor).clamp(min=0)
            return posterior.lerp(label.to(posterior), (label @ trust).to(posterior)[:, None])

    @torch.no_grad()
    def update(self, posterior: Tensor, label: Tensor) -> None:
        """Take an M step. A row of zeros in `posterior` leaves that image out."""
        with autocasting(label.device, None):
            self.counts.mul_(self.momentum).add_(posterior.T @ label)


class AnchoredTransition(Transition):
    """T is learned from all images, but `held_out_images` of them set a ceiling on its diagonal.

    A network that has memorised its labels agrees with them, which drives T to the identity. It
    cannot agree with labels that it never saw any more often than they are right.
    """

    verdicts: Tensor  # These are running means of the right held-out labels and of all of them.

    def __init__(
        self,
        num_classes: int,
        held_out_images: int,
        diagonal: float = 0.8,
        momentum: float = 0.99,
        floor: float = 0.0,
    ) -> None:
        super().__init__(num_classes, diagonal, momentum, floor)
        self.held_out_images = held_out_images
        self.register_buffer("verdicts", PRIOR_VERDICTS * torch.tensor([diagonal, 1]))

    @property
    def matrix(self) -> Tensor:
        counts = self.counts.clamp(min=1e-8)
        kept = counts.diagonal().diag()
        flipped = counts - kept
        right = (self.verdicts[0] / self.verdicts[1].clamp(min=1e-8)).clamp(1e-3, 1)
        # It lies one standard error above the estimate, so a few held-out images overrule little.
        ceiling = right + (right * (1 - right) / self.held_out_images).sqrt()
        lacking = kept.sum() * (1 / ceiling - 1) / flipped.sum()
        return self._normalised(kept + flipped * lacking.clamp(min=1))

    @torch.no_grad()
    def anchor(self, posterior: Tensor, label: Tensor, steps_done: int) -> None:
        """Take an M step for the ceiling. `posterior` is zero but for the held-out images.

        Those are few in a batch, so the average reaches further back as the run goes on.
        """
        _count_verdicts(self.verdicts, posterior, label, steps_done)


class EvenTransition(nn.Module):
    """One learned rate of wrong labels, which go to all the other classes alike.

    With hundreds of classes, a run sees too few of each pair's flips to learn a matrix, and a step
    would spend most of its time on one. `floor` guards it as it does a `Transition`.
    """

    verdicts: Tensor  # These are running means of the right labels and of all that were counted.
    counts: Tensor  # These are the images that each class is found to have, and is labelled with.

    def __init__(self, num_classes: int, diagonal: float, momentum: float, floor: float) -> None:
        super().__init__()
        self.register_buffer("verdicts", PRIOR_VERDICTS * torch.tensor([diagonal, 1]))
        self.register_buffer("counts", torch.full((2, num_classes), PRIOR_IMAGES / num_classes))
        # A class's counts fade as fast for each of its own images as they do among ten classes.
        self.momentum, self.floor = momentum ** min(1, 10 / num_classes), floor

    @property
    def diagonal(self) -> Tensor:
        return (self.verdicts[0] / self.verdicts[1].clamp(min=1e-8)).clamp(self.floor + 1e-3, 0.999)

    def posterior(self, teacher_logits: Tensor, label: Tensor) -> Tensor:
        """A class that is not on an image's shortlist has a logit of minus infinity."""
        with autocasting(label.device, None):
            # Its label is always on it. Against flips to all the classes, it would always win.
            flip = (1 - self.diagonal) / (teacher_logits.isfinite().sum(dim=1, keepdim=True) - 1)
            likelihood = flip + (self.diagonal - flip) * label
            posterior = (teacher_logits + likelihood.log()).softmax(dim=1)
            found = self.counts[0] / self.counts[1].clamp(min=1e-8)
            trust = (1 - found / max(self.floor, 1e-8)).clamp(min=0)
            return posterior.lerp(label.to(posterior), (label @ trust).to(posterior)[:, None])

    @torch.no_grad()
    def update(self, posterior: Tensor, label: Tensor) -> None:
        named = (posterior.sum(dim=1, keepdim=True) * label).sum(dim=0)
        self.counts.mul_(self.momentum).add_(torch.stack([posterior.sum(dim=0), named]))

    @torch.no_grad()
    def anchor(self, posterior: Tensor, label: Tensor, steps_done: int) -> None:
        """Take an M step for the rate, from the rows of `posterior` that are not zero."""
        _count_verdicts(self.verdicts, posterior, label, steps_done)


def _count_verdicts(verdicts: Tensor, posterior: Tensor, label: Tensor, steps_done: int) -> None:
    found = torch.stack([(posterior * label).sum(), posterior.sum()])
    verdicts.lerp_(found.to(verdicts), 1 / max(20, steps_done / 20))
