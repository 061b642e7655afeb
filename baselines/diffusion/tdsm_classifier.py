"""TDSM's first stage: the clean posterior of a noised image, learnt through a transition matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from baselines.diffusion.noise_level import NoiseLevelHelper, NoiseLevelSettings
from baselines.probabilities import normalised
from delta_core import Batch, Losses, Step, WeakLabels
from delta_core.corruptions import flip_targets
from delta_core.support.devices import autocasting


class TransitionClassifier(NoiseLevelHelper):
    def transition(self) -> Tensor:
        """Return S, where S[y, z] = p(given label z | true class y)."""
        raise NotImplementedError

    def log_joint(self, logits: Tensor, labels: WeakLabels) -> Tensor:
        """Return the B x C log(S[y, z] p_y). A trusted label cannot come from another class."""
        given = self.transition().T[labels.mask.int().argmax(dim=1)]
        likelihood = torch.where(labels.doubtful[:, None], given, labels.mask)
        return logits.log_softmax(dim=1) + likelihood.log()

    def losses(self, batch: Batch, step: Step) -> Losses:
        log_joint = self.log_joint(self.training_logits(batch.images, step), batch.labels)
        return Losses({"classification": -log_joint.logsumexp(dim=1).mean()})


@dataclass(frozen=True, kw_only=True)
class KnownSettings(NoiseLevelSettings):
    noise_rate: float | None = None
    flips: Sequence[Sequence[int]] | None = None
    matrix: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_probability_or_none("noise_rate")


class KnownTransition(TransitionClassifier):
    Settings = KnownSettings
    settings: KnownSettings
    matrix: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        s, classes = self.settings, labels.num_classes
        if s.matrix is not None:
            matrix = _checked(s.matrix, classes)
        elif s.noise_rate is not None:
            matrix = transition_matrix(classes, s.noise_rate, s.flips)
        elif "noisy" not in labels.kinds():
            matrix = torch.eye(classes)
        else:
            raise ValueError(
                "the transition matrix of these labels is not known. Use method tdsm_learned, "
                "or give method.classifier.matrix=[[...],...], a row for each true class."
            )
        if len(impossible := (labels.mask[labels.doubtful].any(0) & ~matrix.any(0)).nonzero()):
            raise ValueError(f"the matrix never gives label {int(impossible[0])}, but the data do")
        self.register_buffer("matrix", matrix)

    def transition(self) -> Tensor:
        return self.matrix


@dataclass(frozen=True, kw_only=True)
class LearnedSettings(NoiseLevelSettings):
    start_logit: float = -2.0
    volume_weight: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "volume_weight")


class LearnedTransition(TransitionClassifier):
    """It learns the matrix of least volume that explains the labels (Li et al., 2021)."""

    Settings = LearnedSettings
    settings: LearnedSettings

    def set_up(self, labels: WeakLabels) -> None:
        shape = (labels.num_classes, labels.num_classes)
        self.flip_logits = nn.Parameter(torch.full(shape, self.settings.start_logit))

    def transition(self) -> Tensor:
        flips = self.flip_logits.sigmoid()
        return normalised(flips.diagonal_scatter(torch.ones_like(flips[0])))

    def losses(self, batch: Batch, step: Step) -> Losses:
        matrix = self.transition()
        with autocasting(matrix.device, None):
            volume = self.settings.volume_weight * matrix.slogdet().logabsdet
        terms = super().losses(batch, step).terms | {"volume": volume}
        return Losses(terms, {"transition_diagonal": matrix.detach().diagonal().mean()})


def transition_matrix(
    num_classes: int, rate: float, flips: Sequence[Sequence[int]] | None = None
) -> Tensor:
    """Return the matrix of `corruptions.symmetric`, or with `flips` that of `asymmetric`."""
    eye = torch.eye(num_classes)
    if flips is None:
        return eye.lerp((1 - eye) / (num_classes - 1), rate)
    return eye.lerp(eye[flip_targets(flips, num_classes)], rate)


def _checked(rows: Sequence[Sequence[float]], num_classes: int) -> Tensor:
    wanted = f"matrix must be {num_classes} rows of {num_classes} probabilities that sum to 1"
    try:
        matrix = torch.tensor(rows, dtype=torch.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(wanted) from error
    square = matrix.shape == (num_classes, num_classes)
    if not (square and (matrix >= 0).all() and ((matrix.sum(dim=1) - 1).abs() < 0.02).all()):
        raise ValueError(wanted)
    return normalised(matrix)
