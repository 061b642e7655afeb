"""A diffusion classifier that spends noise levels only on images and classes still in doubt.

It is ours, not the paper's. It tries the levels in a spread-out order, with one draw of noise for
all classes, and drops a class that trails the leader by enough standard errors of their paired
difference.
"""

import math

import torch
from torch import Tensor

from delta_core.diffusion.classifier import class_errors, noised_to, own_stream, stand_in
from delta_core.diffusion.denoiser import Denoise, every_class
from delta_core.diffusion.schedules import relative_loss_weight
from delta_core.support.devices import without_cudnn_search

FIRST_LEVELS = 3  # Fewer would say too little about the spread.


@torch.no_grad()
@without_cudnn_search()
def classify_adaptively(
    denoise: Denoise,
    images: Tensor,
    log_prior: Tensor,
    sigmas: Tensor,
    kappa: float,
    *,
    standard_errors: float = 1.5,
    seed: int = 0,
    input_sigma: float = 0.0,
    one_pass: bool = False,
) -> Tensor:
    """Return B x C logits, which are how far each class trailed the leader when it was dropped.

    A class is dropped once it trails by `standard_errors` of the paired difference. With
    `one_pass`, a call gives all classes for the price of one, so only images are dropped from it.
    """
    order = sigmas[spread_out(len(sigmas))]
    # EDM's loss weight gives every level's errors a like size, as the test of their mean needs.
    scales = (kappa * relative_loss_weight(order)).to(images)
    generators = [own_stream(image, seed) for image in images.cpu()]
    scores = images.new_zeros(len(order), len(images), len(log_prior))
    alive = torch.ones_like(scores[0], dtype=torch.bool)
    logits, done = torch.zeros_like(scores[0]), 0
    while done < len(order) and len(rows := (alive.sum(dim=1) > 1).nonzero()[:, 0]):
        new = slice(done, done := min(len(order), max(FIRST_LEVELS, done + done // 2)))
        drawing, own = [generators[row] for row in rows.tolist()], images[rows]
        levels = order[new].tolist()
        noised = [noised_to(sigma, own, drawing, input_sigma) for sigma in levels]
        targets = [stand_in(own, *pair, input_sigma) for pair in zip(noised, levels, strict=True)]
        errors = _errors(
            denoise,
            *(torch.cat(noised), torch.cat(targets)),
            order[new].to(images).repeat_interleave(len(rows)),
            alive[rows].repeat(len(levels), 1),
            one_pass,
            most_images=len(images),
        )
        scores[new, rows] = log_prior - scales[new, None, None] * errors.unflatten(
            0, (-1, len(rows))
        )
        behind, spread = _behind_the_leader(scores[:done, rows], alive[rows])
        logits[rows] = torch.where(alive[rows], -behind, logits[rows])
        # The levels are drawn without replacement, so the mean is exact once all are done.
        alive[rows] &= behind <= standard_errors * spread * math.sqrt(1 / done - 1 / len(order))
    return logits


def spread_out(count: int) -> list[int]:
    """Order 0..count-1 from near the middle, so that the first n are spread evenly for any n."""
    bits, start = count.bit_length(), 3 * count // 8
    return [(start + i) % count for i in sorted(range(count), key=lambda i: f"{i:0{bits}b}"[::-1])]


def _errors(
    denoise: Denoise,
    noised: Tensor,
    targets: Tensor,
    sigma: Tensor,
    wanted: Tensor,
    one_pass: bool,
    most_images: int,
) -> Tensor:
    """Compute the N x C errors that are `wanted`, in calls no larger than the fixed schedule's."""
    errors, conditions = noised.new_zeros(wanted.shape), every_class(noised, wanted.shape[1])
    if one_pass or wanted.all():  # An image's classes then share the class-blind layers.
        for rows in torch.arange(len(noised), device=noised.device).split(most_images):
            denoised = denoise(noised[rows], sigma[rows], conditions[rows])
            errors[rows] = class_errors(denoised, targets[rows]).to(errors)
        return errors
    for pairs in wanted.nonzero().split(most_images * wanted.shape[1]):
        rows, classes = pairs.unbind(dim=1)
        denoised = denoise(noised[rows], sigma[rows], conditions[rows, classes, None])
        errors[rows, classes] = class_errors(denoised, targets[rows])[:, 0].to(errors)
    return errors


def _behind_the_leader(scores: Tensor, alive: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the sample standard deviation of each class's paired difference."""
    leader = scores.mean(dim=0).masked_fill(~alive, -math.inf).argmax(dim=1)
    differences = scores.gather(2, leader.expand(len(scores), -1)[:, :, None]) - scores
    return differences.mean(dim=0), differences.std(dim=0, correction=int(len(scores) > 1))
