"""A linear head on a frozen encoder, and the posterior over each training image's true class.

It is ours, not the paper's, and docs/method.md explains its two steps. Every class weighs the same
in the head's fit. The confidence is calibrated last, by the power under which the predictions best
explain the given labels. `benchmark.cleaning.clean_labels` does the same for your own features.

No label is overruled unless the predictions pass two checks:

- They must agree with the labels more often than chance, by four standard errors.
- Their Brier skill, which is 0 for guessing and 1 for certainty, must be at least 0.75 after three
  standard errors are subtracted. A skill of 0.5 is enough if they expect to err less often than the
  labels do. Where the sharpened predictions have a skill of 0.9, their expected error counts
  instead.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from delta_core import LABEL_KINDS, Encoder, FeatureMethod, WeakLabels
from delta_core.labels.crossfit import CrossFitSettings, cross_fit, logits_of
from delta_core.labels.relabelling import Relabelled, ranked
from delta_core.methods.encoders import FeaturesOf


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(CrossFitSettings):
    side: int = 168  # pixels, as the encoder sees an image

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(1, 1024, "side")


class Probe(FeatureMethod):
    """`encoder` is a model's files, or any `Encoder`."""

    takes = LABEL_KINDS
    Settings: ClassVar[type] = ProbeSettings
    favours_labelled = False
    centre: Tensor
    head: Tensor
    posterior: Tensor
    fitted: Tensor
    believed: Tensor

    def __init__(
        self,
        labels: WeakLabels,
        settings: ProbeSettings | None = None,
        *,
        encoder: ModelFiles | Encoder,
    ) -> None:
        super().__init__(labels)
        s = self.settings = settings or ProbeSettings()
        if (count := int(labels.labelled.sum())) < s.folds:
            raise ValueError(f"its {s.folds} folds need as many labelled images, not {count}")
        self.encoder = ImageEncoder(encoder, s.side) if isinstance(encoder, ModelFiles) else encoder
        for name in ("centre", "head", "posterior", "fitted"):
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("believed", torch.tensor(False))
        self.register_load_state_dict_pre_hook(_take_shapes)  # type: ignore[no-untyped-call]

    def fit(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        features = features_of(self.encoder).to(self.believed.device)
        self.centre = features.mean(dim=0)
        found = cross_fit(self._unit(features), labels.to(features.device), self.settings, seed)
        self.head, self.posterior, self.fitted = found.head, found.posterior, found.fitted
        self.believed.fill_(found.believed)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return []

    def predict_features(self, features: Tensor) -> Tensor:
        return logits_of(self._unit(features), self.head)

    def relabelled(self, labels: WeakLabels) -> Relabelled:
        warning = None if self.believed else _warning(self.encoder.name, labels)
        return ranked(self.posterior, self.fitted, labels.to(self.posterior.device), warning)

    def _unit(self, features: Tensor) -> Tensor:
        return functional.normalize(features - self.centre, dim=1)


def _take_shapes(probe: Probe, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """The features' width is not known until the encoder has run."""
    for name, buffer in probe.named_buffers():
        buffer.resize_(state.get(prefix + name, buffer).shape)


def _warning(encoder: str, labels: WeakLabels) -> str:
    if labels.doubtful.any():
        what = "predicts the given labels too poorly to overrule them, so they stand"
    else:
        what = "is not shown to tell these classes apart, so the inferred labels may be guesses"
    return f"{encoder} {what}. Try more labels, or another method.encoder."
