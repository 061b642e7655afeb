"""What the diffusion methods with helpers share."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from delta_core import Batch, DiffusionMethod, DiffusionSettings, Method, Stage, WeakLabels
from delta_core.diffusion.denoiser import Denoise

Helper = TypeVar("Helper", bound=Method)


class Staged(DiffusionMethod):
    """Its helpers are trained first, and stay as they are while its denoiser trains."""

    stages_left: Tensor

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: DiffusionSettings | None,
        stages: Mapping[str, Stage],
    ) -> None:
        super().__init__(network, labels, settings)
        self._stages = dict(stages)
        self.helpers = nn.ModuleDict({name: stage.method for name, stage in stages.items()}).eval()
        self.register_buffer("stages_left", torch.tensor(len(stages)))

    def earlier_stages(self) -> dict[str, Stage]:
        return dict(self._stages)

    def helper(self, name: str, kind: type[Helper]) -> Helper:
        if not isinstance(found := self.helpers[name], kind):
            raise ValueError(f"its {name} must be a {kind.__name__}, not {type(found).__name__}")
        return found

    def after_stage(self, name: str, everything: Iterable[Batch]) -> None:
        self.stages_left -= 1

    def train(self, mode: bool = True) -> "Staged":
        super().train(mode)
        self.helpers.eval()
        return self

    def denoiser_for(self, use: Literal["sampling", "classifying"]) -> Denoise:
        if self.stages_left > 0:
            raise RuntimeError(
                f"{type(self).__name__}'s helpers are not trained. Call "
                "delta_core.train_earlier_stages before the first train_step."
            )
        return self.teacher


def require_predictor(stage: Stage) -> None:
    if not stage.method.can_predict:
        raise ValueError(f"its classifier, {type(stage.method).__name__}, cannot predict")
