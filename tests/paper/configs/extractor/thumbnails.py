from torch.nn import functional

from benchmark.evaluation.extractors import Features


class Thumbnails:
    """In Inception's place: images of any size give a few features, which are logits too."""

    sha256 = "no weights"

    def __init__(self, data, cache_dir, device):
        pass

    def __call__(self, images):
        vectors = functional.adaptive_avg_pool2d(images / 255, 8).flatten(1)
        return Features(vectors, 10 * vectors)
