"""What cleaning has found: an action and a reason for each image, as the rows of labels.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.cleaning.given import Given, label_texts
from delta_core import WeakLabels
from delta_core.labels.relabelling import Relabelled

KEEP, FIX, CHECK, EXCLUDE = ACTIONS = "keep", "fix", "check", "exclude"
WRONG, FILLED, NARROWED, RARE = "wrong label", "filled blank", "narrowed set", "rare class"
COPY, LEAK, STRAY, VERIFIED = "copy", "leak", "stray", "verified"

MOST_RISK = 0.5  # A change that is riskier than this is not a fix.
# A label is checked if it is this likely to be wrong, up to this many for each one that is.
LEAST_DOUBT, CHECKS_A_MISTAKE = 0.03, 2.2
CAUTION = 5.0  # A trained model's doubt counts this many times, since nothing has calibrated it.


class Verdicts:
    """Each image's action and reason. A later verdict replaces an earlier one."""

    def __init__(self, count: int) -> None:
        self.action, self.reason = np.full(count, KEEP, object), np.full(count, "", object)

    def give(self, rows: Tensor | NDArray[np.bool_], action: str, reason: str) -> None:
        self.action[np.asarray(rows)], self.reason[np.asarray(rows)] = action, reason

    def on_labels(self, labels: WeakLabels, posterior: Tensor, risk: Tensor, doubt: Tensor) -> None:
        """`risk` is that of taking the likeliest class, and `doubt` that of keeping the label."""
        is_held = labels.mask.gather(1, posterior.argmax(dim=1, keepdim=True))[:, 0]
        is_safe, is_open = risk <= MOST_RISK, labels.mask.sum(dim=1) > 1
        for rows, reason in ((~labels.labelled, FILLED), (labels.labelled & is_open, NARROWED)):
            self.give(rows, CHECK, reason)
            self.give(rows & is_safe, FIX, reason)
        rank = doubt.argsort(descending=True, stable=True).argsort()
        is_doubted = (doubt > LEAST_DOUBT) & (rank + 1 <= CHECKS_A_MISTAKE * doubt.sum())
        self.give(is_doubted | ~is_held, CHECK, WRONG)
        self.give(~is_held & is_safe & labels.doubtful, FIX, WRONG)


@dataclass(frozen=True)
class Findings:
    """`groups` gives each image its group's first row, and `copies` that of its picture.

    A high `typicality` suits an example of the class. `at_stake` is high where a person's answer
    would settle other images too. `confusions` is as in `Beliefs`. The share of wrong labels lies
    in `wrong_range`, as far as the model can tell.
    """

    given: Given
    relabelled: Relabelled
    verdicts: Verdicts
    groups: NDArray[np.int64]
    copies: NDArray[np.int64]
    typicality: Tensor
    at_stake: Tensor
    confusions: Tensor | None = None
    wrong_range: tuple[float, float] | None = None
    rare_classes: Sequence[int] = ()

    @classmethod
    def of_a_trained_model(cls, given: Given, found: Relabelled) -> "Findings":
        """It has seen the labels that it judges, so it fixes none that a person gave."""
        labels, rows = given.labels, np.arange(len(given.labels))
        posterior, confidence = found.posterior.cpu().float(), found.confidence.cpu().float()
        risk = CAUTION * (1 - confidence) + (labels.doubtful | bool(found.warning))
        verdicts = Verdicts(len(labels))
        verdicts.on_labels(labels, posterior, risk, (posterior * ~labels.mask).sum(dim=1))
        verdicts.give(given.facts.verified, KEEP, VERIFIED)
        found = Relabelled(
            posterior, found.order.cpu(), found.flagged.cpu(), confidence, found.warning
        )
        groups = rows if labels.groups is None else labels.groups.numpy()
        return cls(given, found, verdicts, groups, rows, confidence, torch.zeros(len(rows)))

    @cached_property
    def likeliest(self) -> NDArray[np.int64]:
        """Each row has the inferred class and the runner-up."""
        posterior = self.relabelled.posterior
        first = posterior.argmax(dim=1, keepdim=True)
        return torch.cat([first, posterior.scatter(1, first, -1.0).argmax(1, True)], dim=1).numpy()

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """List the rows with the likeliest mistakes first, and then the others that need a look."""
        order, reason = self.relabelled.order.numpy(), self.verdicts.reason
        needs_a_look = (self.verdicts.action != KEEP) & (reason != FILLED) & (reason != NARROWED)
        tier = 2 * self.relabelled.flagged.numpy() + needs_a_look
        return order[(-tier[order]).argsort(kind="stable")]

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Return the table's columns, with a row for each image, and then those left out."""
        given, posterior, verdicts = self.given, self.relabelled.posterior, self.verdicts
        names, files = np.array(given.class_names, object), np.array(given.files, object)
        labelled, (first, second) = given.labels.labelled.numpy(), self.likeliest.T
        has_no_class = ~labelled & (verdicts.action == EXCLUDE) & (verdicts.reason != LEAK)
        has_second = posterior.numpy()[np.arange(len(files)), second] > 0
        held = (posterior * given.labels.mask).sum(dim=1).double().numpy()
        is_grouped = (np.bincount(self.groups)[self.groups] > 1) | (given.facts.group != "")
        group_names = np.where(given.facts.group == "", files, given.facts.group)
        found = {
            "file": files,
            "given": label_texts(given.labels.mask.numpy(), given.class_names),
            "inferred": np.where(has_no_class, "", names[first]),
            "confidence": self.relabelled.confidence.double().numpy().round(4),
            "given_probability": np.where(labelled, held.round(4), np.nan),
            "runner_up": np.where(has_second, names[second], ""),
            "group": np.where(is_grouped, group_names[self.groups], ""),
            "reason": verdicts.reason,
            "action": verdicts.action,
            "split": given.facts.split,
            "verified": given.facts.verified,
            "first_given": given.first_texts(),
        }
        others = []
        for x in given.left_out:
            text = "|".join(names[list(x.given)])
            others.append(x._asdict() | {"given": text, "first_given": text, "action": EXCLUDE})
        blanks = {"O": "", "f": np.nan, "b": False}
        return {
            name: np.append(
                x, np.array([y.get(name, blanks[x.dtype.kind]) for y in others], x.dtype)
            )
            for name, x in found.items()
        }

    def table_order(self) -> NDArray[np.int64]:
        """Put the images that were left out after the last one that needs a look."""
        last = np.flatnonzero(self.verdicts.action[self.order] != KEEP).max(initial=-1)
        return np.insert(
            self.order, last + 1, len(self.order) + np.arange(len(self.given.left_out))
        )
