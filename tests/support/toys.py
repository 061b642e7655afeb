"""A dataset, methods and an extractor that plug in through tests/configs, as a user's would."""

import os
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from benchmark.diagnostics.method_checks import bars as bars
from benchmark.evaluation.extractors import Features
from benchmark.support import ranks
from delta_core import LABEL_KINDS, Delta, Losses, Method, Naive


def colour_bars(data_dir=None):
    """The bars at CIFAR's size, with each channel's rows rolled by another amount."""

    def coloured(split):
        grey = split.images.repeat(4, axis=2).repeat(4, axis=3)
        channels = [np.roll(grey, shift, axis=2) for shift in range(3)]
        return replace(split, images=np.concatenate(channels, axis=1))

    data = bars()
    return replace(data, train=coloured(data.train), test=coloured(data.test))


class Paced(Delta):
    """DELTA to the bit. It dawdles while a file `slow` exists, so that a test can step in."""

    def after_step(self, batch, step, losses):
        super().after_step(batch, step, losses)
        if Path("slow").exists():
            time.sleep(1)

    def sample(self, classes, noise, inference=None):
        if Path("slow-sampling").exists():
            time.sleep(10)
        return super().sample(classes, noise, inference)


class Broken(Naive):
    def losses(self, batch, step):
        raise RuntimeError("this method is broken")


class Killed(Naive):
    def losses(self, batch, step):
        os.kill(os.getpid(), signal.SIGKILL)


class Mortal(Delta):
    """DELTA to the bit. At step 5, a file `kill-R` or `break-R` ends rank R, once."""

    def after_step(self, batch, step, losses):
        super().after_step(batch, step, losses)
        for flag in Path().glob(f"*-{ranks.rank()}") if step.index == 4 else ():
            flag.unlink()
            if flag.name.startswith("kill"):
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError(f"rank {ranks.rank()} is broken")


class Diverging(Naive):
    def losses(self, batch, step):
        term = super().losses(batch, step).terms["generative"]
        return Losses({"generative": term * (float("nan") if step.index == 4 else 1.0)})


class TwoOptimisers(Method):
    """A classifier with per-image state and two optimisers, which cannot sample."""

    takes = LABEL_KINDS

    @dataclass(frozen=True)
    class Settings:
        lr: float

    def __init__(self, labels, settings):
        super().__init__(labels)
        self.settings = settings
        self.body, self.head = nn.Linear(64, 16), nn.Linear(16, labels.num_classes)
        self.register_buffer("targets", labels.uniform())

    def predict(self, images, inference=None):
        return self.head(nn.functional.dropout(self.body(images.flatten(1)), 0.2, self.training))

    def losses(self, batch, step):
        logits = self.predict(batch.images).float()
        loss = nn.functional.cross_entropy(logits, self.targets[batch.indices])
        return Losses({"ce": loss}, notes={"p": logits.detach().softmax(1)})

    def optimisers(self):
        body = torch.optim.SGD(self.body.parameters(), momentum=0.9)
        return [body, torch.optim.Adam(self.head.parameters())]

    def learning_rates(self, step):
        return [self.settings.lr, self.settings.lr * (1 - step.progress)]

    def after_step(self, batch, step, losses):
        self.targets[batch.indices] = self.targets[batch.indices].lerp(losses.notes["p"], 0.1)


class Pixels:
    sha256 = "no weights"

    def __init__(self, data, cache_dir, device):
        pass

    def __call__(self, images):
        return Features(images.flatten(1) / 255)


class NoBlockingCopies(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func is torch.ops.aten._to_copy.default and args[0].is_cpu and result.is_meta:
            assert kwargs.get("non_blocking")
        return result
