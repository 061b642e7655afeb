from . import corruptions, formulations
from .data.spaces import from_uint8, to_uint8
from .data.votes import Votes
from .diffusion.denoiser import Denoiser
from .diffusion.inference import Inference
from .labels import LABEL_KINDS, WeakLabels
from .labels.relabelling import relabel
from .methods.base import Batch, Losses, Method, Stage, Step, splittable
from .methods.delta import Delta, DeltaSettings
from .methods.delta_fast import DeltaFast, DeltaFastSettings
from .methods.diffusion import DiffusionMethod, DiffusionSettings
from .methods.encoders import Encoder, FeatureMethod
from .methods.naive import EDM, Naive
from .methods.vanilla import Vanilla, VanillaSettings
from .networks import MLP, DDPMpp, DiT
from .training.batches import Batches
from .training.fitting import fit
from .training.model import Model, load_model
from .training.parallel import DataParallel
from .training.stages import train_earlier_stages
from .training.stepping import DivergedError, train_step

__all__ = [
    "EDM",
    "LABEL_KINDS",
    "MLP",
    "Batch",
    "Batches",
    "DDPMpp",
    "DataParallel",
    "Delta",
    "DeltaFast",
    "DeltaFastSettings",
    "DeltaSettings",
    "Denoiser",
    "DiT",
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
    "Votes",
    "WeakLabels",
    "corruptions",
    "fit",
    "formulations",
    "from_uint8",
    "load_model",
    "relabel",
    "splittable",
    "to_uint8",
    "train_earlier_stages",
    "train_step",
]
