"""The methods that DELTA is compared with.

Each baseline is written from its published rule, and runs on DELTA's training loop with the same
weak labels. Each diffusion baseline has DELTA's network and budget. Its helpers get that budget
too, unless the profile has a recipe for them, whereas the released code trains for 200 million
images or more. The classifiers all depart from their released code in these ways:

- The last step is scored, since picking the best epoch or stopping early would need true labels.
- They share one Wide-ResNet, with pixels in [-1, 1], where the sources' variants differ. In a space
  of features they share one MLP.
- An average over steps remembers at most 5% of the run. At a momentum of 0.999, a short run's
  average would never leave its start. This changes no published recipe.

In your own code, a classifier takes any network from images to logits, as in `ELR(WideResNet((3,
32, 32), 10, depth=28, widen=2), labels)`. PiCO, CoMatch and SimMatch also need the network's
`features` and `head`. The methods for few labels need `Batches(..., labelled_apart=True)`.
"""

from baselines.classifier import Classifier, ClassifierSettings
from baselines.diffusion.resnet import NoiseLevelResNet
from baselines.mlps import ClassifierMLP, NoiseLevelMLP
from baselines.wide_resnet import WideResNet

__all__ = [
    "Classifier",
    "ClassifierMLP",
    "ClassifierSettings",
    "NoiseLevelMLP",
    "NoiseLevelResNet",
    "WideResNet",
]
