"""CoMatch (Li et al., 2021): neighbours smooth the pseudo-labels, which shape the embeddings.

It has one projection head. The three heads in the USB benchmark's code are a later addition.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.embeddings import Projected, enqueue, product
from baselines.probabilities import normalised
from baselines.semi.alignment import RecentMeans
from baselines.semi.averaged import SemiSettings, SemiSupervised
from delta_core import Batch, Losses, Step, WeakLabels

EMBEDDING_SIZE = 64


@dataclass(frozen=True, kw_only=True)
class CoMatchSettings(SemiSettings):
    threshold: float = 0.95
    graph_threshold: float = 0.8
    temperature: float = 0.2
    smoothing: float = 0.1
    bank_size: int = 2560  # That is five steps' images.
    warmup_share: float = 0.0009765625  # That is 1/1024.
    contrastive_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "threshold", "graph_threshold", "smoothing", "warmup_share")
        self.require_positive("temperature", "bank_size")
        self.require_between(0, math.inf, "contrastive_weight")


def pseudo_label_graph(targets: Tensor, threshold: float) -> Tensor:
    agreement = product(targets, targets.T).fill_diagonal_(1)
    return normalised(agreement * (agreement >= threshold))


class CoMatch(SemiSupervised):
    Settings = CoMatchSettings
    settings: CoMatchSettings
    bank: Tensor
    bank_probabilities: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.network = Projected(self.network, EMBEDDING_SIZE)
        super().set_up(labels)
        self.recent, size = RecentMeans(self.num_classes), self.settings.bank_size
        self.register_buffer("bank", torch.zeros(size, EMBEDDING_SIZE))
        self.register_buffer("bank_probabilities", torch.zeros(size, self.num_classes))

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, (images, counts) = self.settings, self.views(batch, step, strong_copies=2)
        logits, embeddings = self.network(images, embed=True)
        labelled, weak, strong, _ = logits.split(counts)
        _, weak_embeddings, first, second = embeddings.split(counts)

        p = weak.detach().softmax(dim=1)
        targets = unsmoothed = self.recent.align(p, step)
        if step.progress >= s.warmup_share:
            nearness = (product(weak_embeddings.detach(), self.bank.T) / s.temperature).softmax(1)
            targets = unsmoothed.lerp(product(nearness, self.bank_probabilities), s.smoothing)
        used = (targets.amax(dim=1) >= s.threshold).float()
        terms = self.shared_terms(batch, labelled, strong, targets, used)

        graph = pseudo_label_graph(targets, s.graph_threshold)
        log_similar = (product(first, second.T) / s.temperature).log_softmax(dim=1)
        terms["contrastive"] = -s.contrastive_weight * (graph * log_similar).sum(dim=1).mean()
        notes = {
            "p": p,
            "embeddings": embeddings[: len(batch.images)].detach(),
            "probabilities": torch.cat([self.parts(batch)[0].labels.uniform(), unsmoothed]),
        }
        return Losses(terms, {"used_share": used.mean()}, notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        self.recent.record(losses.notes["p"], step)
        enqueue(self.bank, losses.notes["embeddings"], step)
        enqueue(self.bank_probabilities, losses.notes["probabilities"], step)
