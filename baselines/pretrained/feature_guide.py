"""A guide that steers a noised image towards a feature vector, after minutes of training.

Fine-tuning teaches a U-Net its new condition only slowly. A head on the frozen U-Net's features
learns quickly which of some training images' vectors a noised image is likely to have. The guide is
the gradient of the probability that this is one of the wanted vector's neighbours. That stops
pushing once the image is of the right kind, where the vector's own likelihood pushed on and spoilt
the images.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.pretrained.noised_images import (
    MOST_SIGMA,
    NoiseAwareHead,
    TappedUNet,
    feature_width,
)
from delta_core.support.seeding import derive_seed, seeded

# These were chosen on held-out images of CIFAR-10.
WIDTH, DROPOUT, STEPS, BATCH_SIZE, RIVALS, LR, WEIGHT_DECAY = 512, 0.3, 1000, 256, 512, 2e-3, 0.3
BANK_SIZE, LENGTH = 1024, 4.0
EMPHASIS = 0.33  # Component k has the weight k^-EMPHASIS, since the first hold most of the class.
SOFTNESS = 0.5  # The head is too sure of images that it has steered, so its logits are scaled.


class FeatureGuide(nn.Module):
    """`config` is a `UNet2DModel`'s, and `schedule` its scheduler's. A vector has `dims` values."""

    bank: Tensor

    def __init__(self, config: Mapping[str, Any], schedule: Mapping[str, Any], dims: int) -> None:
        from diffusers import UNet2DModel

        super().__init__()
        self.arguments = {"config": config, "schedule": schedule, "dims": dims}
        builder: Any = UNet2DModel
        self.unet = TappedUNet(builder.from_config(dict(config)), schedule)
        self.head = NoiseAwareHead(feature_width(config), dims, WIDTH, DROPOUT)
        self.register_buffer("bank", torch.zeros(BANK_SIZE, dims))
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "FeatureGuide":
        return super().train(False)

    def fit(self, noised: Tensor, vectors: Tensor, seed: int) -> None:
        """Learn from N x draws rows of `NoisedFeatures`, and the N images' `vectors`.

        The loss is InfoNCE: the head must tell an image's own vector from some others.
        """
        targets, head = _emphasised(vectors), self.head.requires_grad_(True).train()
        std, mean = torch.std_mean(noised[..., 1:], dim=(0, 1))
        head.mean, head.std = mean, std + 1e-6
        optimiser = torch.optim.AdamW(head.parameters(), weight_decay=WEIGHT_DECAY)
        with seeded(derive_seed(seed, "guide"), vectors.device):
            order = torch.randperm(len(targets))
            self.bank = targets[order[torch.arange(BANK_SIZE) % len(order)]]
            for step in range(STEPS):
                rows, draws = (torch.randint(size, (BATCH_SIZE,)) for size in noised.shape[:2])
                guess = head(noised[rows, draws, 1:], noised[rows, draws, 0])
                own = (guess * targets[rows]).sum(dim=1, keepdim=True)
                rivals = guess @ targets[torch.randint(len(targets), (RIVALS,))].T
                loss = -torch.cat([own, rivals], dim=1).log_softmax(dim=1)[:, 0].mean()
                optimiser.param_groups[0]["lr"] = LR * min((step + 1) / 50, 1 - step / STEPS)
                torch.autograd.backward(loss)
                optimiser.step()
                optimiser.zero_grad()
        head.requires_grad_(False).eval()

    @torch.enable_grad()
    def forward(self, x: Tensor, sigma: Tensor, vectors: Tensor, near_share: float) -> Tensor:
        """Return grad log p(the image's vector is in the `near_share` nearest to its own | x)."""
        count = max(1, round(near_share * BANK_SIZE))
        near = (_emphasised(vectors) @ self.bank.T).topk(count, dim=1).indices
        features = self.unet.features(x := x.detach().requires_grad_(), sigma)
        guess = self.head(features, sigma.clamp(max=MOST_SIGMA).log())
        log_p = (SOFTNESS * guess @ self.bank.T).float().log_softmax(dim=1)
        return torch.autograd.grad(log_p.gather(1, near).logsumexp(dim=1).sum(), x)[0]


def _emphasised(vectors: Tensor) -> Tensor:
    ranks = torch.arange(1.0, vectors.shape[1] + 1, device=vectors.device)
    return LENGTH * functional.normalize(vectors * ranks**-EMPHASIS, dim=1)
