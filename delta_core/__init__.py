"""DELTA as a library: class-conditional diffusion on noisy, ambiguous and missing labels.

Images are N x channels x height x width, in [-1, 1]. A method takes its settings as the third
argument, as in `Delta(network, labels, DeltaSettings(posterior="transition"))`. Its `predict` and
`sample` use the averaged weights, and its state dict is all of its state.

For the paper's network, use `DDPMpp((3, 32, 32), num_classes=10)`. On a GPU, move the method and
the images there, and call `train_step(..., autocast=torch.bfloat16, micro_batch=16)`.
Under torchrun, join the process group and add `parallel=DataParallel(method, optimisers)`.

A network of your own is called as `network(x, c_noise, conditions)`, with B images, B noise values
and B x K x C conditions for C classes. It returns B x K images, one for each condition. An image's
K conditions must share their dropout masks (`networks.dropout.shared_dropout`), or the classifier's
logits would measure the masks.

| In the paper | In `delta_core` |
|---|---|
| Eq. 1 | `DiffusionMethod.add_noise` |
| Eqs. 2 and 17 | `losses.denoising_loss` |
| Eq. 6 | `losses.mixture_loss` |
| Eqs. 8 and 9 | `classifier.classify` |
| Eq. 10 | `losses.classification_loss` |
| Eqs. 11 and 18 | `posteriors.elr_target` |
| Eqs. 12 and 13 | `posteriors.candidate_posterior` |
| Eq. 15 | `schedules.equal_tailed_interval` |
| Algorithm 1 and Appendix F.1 | `formulations` |
| Appendix C's weak labels | `corruptions` |
"""

from delta_core import corruptions, formulations
from delta_core.batches import Batches, from_uint8, to_uint8
from delta_core.denoiser import Denoiser
from delta_core.encoders import Encoder, FeatureMethod
from delta_core.fitting import fit
from delta_core.labels import LABEL_KINDS, WeakLabels
from delta_core.method import Batch, Inference, Losses, Method, Stage, Step, splittable
from delta_core.methods.delta import Delta, DeltaSettings
from delta_core.methods.delta_fast import DeltaFast, DeltaFastSettings
from delta_core.methods.diffusion import DiffusionMethod, DiffusionSettings
from delta_core.methods.naive import EDM, Naive
from delta_core.methods.vanilla import Vanilla, VanillaSettings
from delta_core.model import Model, load_model
from delta_core.networks import MLP, DDPMpp
from delta_core.parallel import DataParallel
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
    "DataParallel",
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
