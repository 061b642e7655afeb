"""PiCO (Wang et al., 2022): contrastive learning gives prototypes, which pick the candidate."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, TwoViewSettings, store
from baselines.embeddings import Projected, enqueue, product
from baselines.optimisation import momentum_within_run
from delta_core import Batch, Losses, Step, WeakLabels
from delta_core.diffusion.ema import update_ema

EMBEDDING_SIZE = 128
NO_CLASS = -1


@dataclass(frozen=True, kw_only=True)
class PiCOSettings(TwoViewSettings):
    strong_view: str = "pico_strong"
    contrastive_weight: float = 0.5
    temperature: float = 0.07
    queue_size: int = 8192
    key_momentum: float = 0.999
    prototype_momentum: float = 0.99
    warmup_share: float = 0.00125
    first_phi: float = 0.95
    last_phi: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature", "queue_size")
        self.require_between(0, math.inf, "contrastive_weight")
        self.require_between(0, 1, "key_momentum", "prototype_momentum", "warmup_share")
        self.require_between(0, 1, "first_phi", "last_phi")


def supervised_contrast(
    queries: Tensor, classes: Tensor, others: Tensor, other_classes: Tensor, temperature: float
) -> Tensor:
    """Contrast each query with the other queries and `others`. Its class gives its positives."""
    pool, pool_classes = torch.cat([queries, others]), torch.cat([classes, other_classes])
    similarity = product(queries, pool.T) / temperature
    itself = torch.eye(*similarity.shape, dtype=torch.bool, device=pool.device)
    positive = (classes[:, None] == pool_classes) & ~itself
    attraction = (similarity * positive).sum(dim=1) / positive.sum(dim=1)
    return (similarity.masked_fill(itself, -torch.inf).logsumexp(dim=1) - attraction).mean()


def info_nce(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    own = (queries * keys).sum(dim=1, keepdim=True)
    similarity = torch.cat([own, product(queries, negatives.T)], dim=1) / temperature
    return -similarity.log_softmax(dim=1)[:, 0].mean()


def moved_prototypes(prototypes: Tensor, queries: Tensor, classes: Tensor, keep: float) -> Tensor:
    """Apply mu[c] <- keep mu[c] + (1 - keep) q for one image after another, in closed form."""
    member = classes == torch.arange(len(prototypes), device=classes.device)[:, None]
    count = member.sum(dim=1, keepdim=True)
    weights = member * (1 - keep) * keep ** (count - member.cumsum(dim=1))
    return functional.normalize(keep**count * prototypes + weights @ queries, dim=1)


class PiCO(Classifier):
    takes = frozenset({"clean", "ambiguous"})
    Settings = PiCOSettings
    settings: PiCOSettings
    weights: Tensor
    prototypes: Tensor
    queue: Tensor
    queue_classes: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.network = Projected(self.network, EMBEDDING_SIZE)
        self.key_network = copy.deepcopy(self.network).requires_grad_(False)
        size = self.settings.queue_size
        self.register_buffer("weights", labels.uniform())
        self.register_buffer("prototypes", torch.zeros(self.num_classes, EMBEDDING_SIZE))
        self.register_buffer("queue", functional.normalize(torch.randn(size, EMBEDDING_SIZE)))
        self.register_buffer("queue_classes", torch.full((size,), NO_CLASS))

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, mask, weights = self.settings, batch.labels.mask, self.weights[batch.indices]
        logits, queries = self.network(self.weak(batch.images, step), embed=True)
        _, keys = self.key_network(self.strong(batch.images, step), embed=True)
        # The classifier picks the positives and feeds the prototypes. Only those move the weights.
        classes = logits.masked_fill(~mask, -torch.inf).argmax(dim=1)
        if step.progress < s.warmup_share:
            contrast = info_nce(queries, keys, self.queue, s.temperature)
        else:
            others = torch.cat([keys, self.queue]), torch.cat([classes, self.queue_classes])
            contrast = supervised_contrast(queries, classes, *others, s.temperature)
            nearness = product(queries.detach(), self.prototypes.T).masked_fill(~mask, -torch.inf)
            nearest = torch.zeros_like(weights).scatter(1, nearness.argmax(dim=1, keepdim=True), 1)
            phi = s.first_phi + (s.last_phi - s.first_phi) * (step.progress - s.warmup_share)
            weights = weights.lerp(nearest, 1 - phi)
        terms = {
            "classification": functional.cross_entropy(logits, weights),
            "contrastive": s.contrastive_weight * contrast,
        }
        notes = {"weights": weights, "classes": classes, "queries": queries.detach(), "keys": keys}
        return Losses(terms, notes=notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        s, notes = self.settings, losses.notes
        store(self.weights, batch.indices, notes["weights"])
        self.prototypes.copy_(
            moved_prototypes(
                self.prototypes, notes["queries"], notes["classes"], s.prototype_momentum
            )
        )
        enqueue(self.queue, notes["keys"], step)
        enqueue(self.queue_classes, notes["classes"], step)
        momentum = momentum_within_run(s.key_momentum, step)
        update_ema(self.key_network, self.network, momentum, buffers=False)
