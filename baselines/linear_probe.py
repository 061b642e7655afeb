"""Our cross-fitted linear classifier on a method's own inputs, which uses no pretrained network.

In a space of features it is the probe. Pixels are too far from linear for it, unless they are
simple ones.
"""

from collections.abc import Iterable
from typing import ClassVar

import torch
from torch import Tensor

from baselines.pretrained.probe import take_shapes
from delta_core import Batch, Inference, Method, WeakLabels
from delta_core.data.spaces import coarse_rows
from delta_core.labels import LABEL_KINDS
from delta_core.labels.heads import logits_of, unit_rows
from delta_core.labels.teacher import TeacherSettings, teach


class LinearProbe(Method):
    """It keeps a `Teaching` in its buffers."""

    takes = LABEL_KINDS
    Settings: ClassVar[type] = TeacherSettings
    favours_labelled = False
    centre: Tensor
    head: Tensor
    posterior: Tensor
    belongs: Tensor

    def __init__(self, labels: WeakLabels, settings: TeacherSettings | None = None) -> None:
        super().__init__(labels)
        self.settings = settings or TeacherSettings()
        self.settings.require_labels(labels)
        self.register_buffer("centre", torch.zeros(0))
        self.register_buffer("head", torch.zeros(0))
        self.register_buffer("posterior", labels.uniform())
        self.register_buffer("belongs", torch.ones(len(labels)))
        self.register_load_state_dict_pre_hook(take_shapes)  # type: ignore[no-untyped-call]

    def fit_inputs(self, everything: Iterable[Batch], labels: WeakLabels, seed: int) -> None:
        inputs = torch.cat([coarse_rows(batch.images) for batch in everything])
        found = teach(inputs, labels.to(inputs.device), self.settings, seed)
        for name, value in vars(found).items():
            setattr(self, name, value)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return []

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        return logits_of(unit_rows(coarse_rows(images), self.centre), self.head)
