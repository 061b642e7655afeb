"""A linear head on a frozen encoder, and the posterior over each training image's true class.

It is ours, not the paper's, and docs/method.md explains its two steps. Every class weighs the same
in the head's fit. The confidence is calibrated last, by the power under which the predictions best
explain the given labels. Label cleaning starts from the same fit, and has its own rules.

No label is overruled unless the predictions pass two checks:

- They must agree with the labels more often than chance, by four standard errors.
- Their Brier skill, which is 0 for guessing and 1 for certainty, must be at least 0.75 after three
  standard errors are subtracted. A skill of 0.5 is enough if they expect to err less often than the
  labels do. Where the sharpened predictions have a skill of 0.9, their expected error counts
  instead.
"""

from typing import ClassVar

import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from delta_core import LABEL_KINDS, Encoder, FeatureMethod, WeakLabels
from delta_core.labels.crossfit import CrossFit, ProbeSettings, cross_fit
from delta_core.labels.relabelling import Relabelled
from delta_core.methods.encoders import FeaturesOf


class Probe(FeatureMethod):
    """It keeps a `CrossFit` in its buffers. `encoder` is a model's files, or any `Encoder`."""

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
        s.require_labels(labels)
        self.encoder = ImageEncoder(encoder, s.side) if isinstance(encoder, ModelFiles) else encoder
        for name in ("centre", "head", "posterior", "fitted"):
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("believed", torch.tensor(False))
        self.register_load_state_dict_pre_hook(take_shapes)  # type: ignore[no-untyped-call]

    def fit(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        features = features_of(self.encoder).to(self.believed.device)
        for name, value in vars(cross_fit(features, labels, self.settings, seed)).items():
            setattr(self, name, torch.as_tensor(value, device=features.device))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return []

    def predict_features(self, features: Tensor) -> Tensor:
        return self._found().logits(features)

    def relabelled(self, labels: WeakLabels) -> Relabelled:
        return self._found().relabelled(labels, self.encoder.name)

    def _found(self) -> CrossFit:
        return CrossFit(self.centre, self.head, self.posterior, self.fitted, bool(self.believed))


def take_shapes(probe: torch.nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """The features' width is not known until the encoder has run."""
    for name, buffer in probe.named_buffers():
        buffer.resize_(state.get(prefix + name, buffer).shape)
