"""Finding wrong labels and flawed images, from features and weak labels alone."""

import lazy_loader

# `apply` is in this package too, and should not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
