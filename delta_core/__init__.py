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
| Eqs. 8 and 9 | `diffusion.classifier.classify` |
| Eq. 10 | `losses.classification_loss` |
| Eqs. 11 and 18 | `labels.posteriors.elr_target` |
| Eqs. 12 and 13 | `labels.posteriors.candidate_posterior` |
| Eq. 15 | `diffusion.schedules.equal_tailed_interval` |
| Algorithm 1 and Appendix F.1 | `formulations` |
| Appendix C's weak labels | `corruptions` |
"""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that reading a folder of images
# or planning a sweep does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
