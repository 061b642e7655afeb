"""SimMatch (Zheng et al., 2022): views agree on the class, and on the nearest labelled images.

It has one projection head, where the USB benchmark's code has three. Its stored embeddings have
unit length and their labels from the start, whereas USB normalises them along the batch.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from baselines.classifier import store
from baselines.embeddings import Projected, product
from baselines.probabilities import normalised
from baselines.semi.alignment import RecentMeans
from baselines.semi.averaged import SemiSettings, SemiSupervised
from delta_core import Batch, Losses, Step, WeakLabels

EMBEDDING_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class SimMatchSettings(SemiSettings):
    threshold: float = 0.95
    temperature: float = 0.1
    smoothing: float = 0.1
    bank_momentum: float = 0.7
    warmup_share: float = 0.0009765625  # That is 1/1024.
    instance_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "threshold", "smoothing", "bank_momentum", "warmup_share")
        self.require_positive("temperature")
        self.require_between(0, math.inf, "instance_weight")


class SimMatch(SemiSupervised):
    Settings = SimMatchSettings
    settings: SimMatchSettings
    bank: Tensor  # It has a slot for each labelled image.
    bank_labels: Tensor  # These are one-hot.
    slots: Tensor  # This gives each labelled image its slot.

    def set_up(self, labels: WeakLabels) -> None:
        self.network = Projected(self.network, EMBEDDING_SIZE)
        super().set_up(labels)
        self.recent, known = RecentMeans(self.num_classes), labels.uniform()[labels.labelled]
        self.register_buffer("bank", functional.normalize(torch.randn(len(known), EMBEDDING_SIZE)))
        self.register_buffer("bank_labels", known)
        self.register_buffer("slots", labels.labelled.cumsum(dim=0) - 1)

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, (images, counts) = self.settings, self.views(batch, step)
        logits, embeddings = self.network(images, embed=True)
        labelled, weak, strong = logits.split(counts)
        labelled_embeddings, weak_embeddings, strong_embeddings = embeddings.split(counts)

        p = weak.detach().softmax(dim=1)
        targets, terms = self.recent.align(p, step), {}
        if step.progress >= s.warmup_share:
            nearness = (product(weak_embeddings.detach(), self.bank.T) / s.temperature).softmax(1)
            instance_targets = normalised(nearness * product(targets, self.bank_labels.T))
            similarity = product(strong_embeddings, self.bank.T) / s.temperature
            instance = functional.cross_entropy(similarity, instance_targets)
            terms["instance"] = s.instance_weight * instance
            targets = targets.lerp(product(nearness, self.bank_labels), s.smoothing)
        used = (targets.amax(dim=1) >= s.threshold).float()
        terms |= self.shared_terms(batch, labelled, strong, targets, used)
        notes = {"p": p, "embeddings": labelled_embeddings.detach()}
        return Losses(terms, {"used_share": used.mean()}, notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        self.recent.record(losses.notes["p"], step)
        slots = self.slots[self.parts(batch)[0].indices]
        moved = self.bank[slots].lerp(losses.notes["embeddings"], 1 - self.settings.bank_momentum)
        store(self.bank, slots, functional.normalize(moved, dim=1))
