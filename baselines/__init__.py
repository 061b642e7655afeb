"""The methods that DELTA is compared with."""

from baselines.classifier import Classifier, ClassifierSettings
from baselines.diffusion.resnet import NoiseLevelResNet
from baselines.wide_resnet import WideResNet

__all__ = ["Classifier", "ClassifierSettings", "NoiseLevelResNet", "WideResNet"]
