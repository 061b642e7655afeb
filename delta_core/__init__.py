"""DELTA as a library: class-conditional diffusion on noisy, ambiguous and missing labels."""

from delta_core import corruptions, formulations
from delta_core.batches import Batches, from_uint8, to_uint8
from delta_core.denoiser import Denoiser
from delta_core.encoders import Encoder, FeatureMethod
from delta_core.labels import LABEL_KINDS, WeakLabels
from delta_core.method import Batch, Inference, Losses, Method, Stage, Step, splittable
from delta_core.methods.delta import Delta, DeltaSettings
from delta_core.methods.delta_fast import DeltaFast, DeltaFastSettings
from delta_core.methods.diffusion import DiffusionMethod, DiffusionSettings
from delta_core.methods.naive import EDM, Naive
from delta_core.methods.vanilla import Vanilla, VanillaSettings
from delta_core.model import Model, load_model
from delta_core.networks import MLP, DDPMpp
from delta_core.relabelling import relabel
from delta_core.stages import train_earlier_stages
from delta_core.stepping import DivergedError, train_step

__all__ = [
    "EDM",
    "LABEL_KINDS",
    "MLP",
    "Batch",
    "Batches",
    "DDPMpp",
    "Delta",
    "DeltaFast",
    "DeltaFastSettings",
    "DeltaSettings",
    "Denoiser",
    "DiffusionMethod",
    "DiffusionSettings",
    "DivergedError",
    "Encoder",
    "FeatureMethod",
    "Inference",
    "Losses",
    "Method",
    "Model",
    "Naive",
    "Stage",
    "Step",
    "Vanilla",
    "VanillaSettings",
    "WeakLabels",
    "corruptions",
    "formulations",
    "from_uint8",
    "load_model",
    "relabel",
    "splittable",
    "to_uint8",
    "train_earlier_stages",
    "train_step",
]
