"""An extractor as a user wrote it for the first release."""

from benchmark.metrics.extractor import Features


class Rows:
    sha256 = "rows"

    def __init__(self, data, cache_dir, device):
        pass

    def __call__(self, images):
        return Features(images.float().mean(dim=3).flatten(1))
