"""Dropout that the diffusion classifier can live with."""

from torch import Tensor
from torch.nn import functional


def shared_dropout(features: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout on B x K x ... with one mask for all K conditions of an image.

    With a mask for each class, the classifier's logits would measure the masks.
    """
    if not training or rate == 0:
        return features
    return features * functional.dropout(features.new_ones(features[:, :1].shape), rate)
