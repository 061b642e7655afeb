"""What transformers itself makes of some pictures, to hold our encoder against."""

import numpy as np
import torch
from PIL import Image

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles


def assert_features_are_the_pipelines(folder, side, pooled=True, **model_options):
    """The pictures have the encoder's `side` already, so the processor is told not to resize."""
    from transformers import AutoImageProcessor, AutoModel, ImageFeatureExtractionPipeline

    coarse = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3), np.uint8)
    pictures = [Image.fromarray(x).resize((side, side), Image.Resampling.BICUBIC) for x in coarse]
    model = AutoModel.from_pretrained(folder, **model_options)
    processor = AutoImageProcessor.from_pretrained(folder, do_resize=False, do_center_crop=False)
    pipeline = ImageFeatureExtractionPipeline(
        getattr(model, "vision_model", model), image_processor=processor, device="cpu"
    )
    theirs = torch.cat(pipeline(pictures, pool=pooled, return_tensors=True))
    pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)
    ours, again = (ImageEncoder(ModelFiles(folder, "model"), side)(pixels) for _ in range(2))
    assert torch.equal(ours, again)
    wanted = theirs.flatten(1) if pooled else theirs[:, 0]
    torch.testing.assert_close(ours, wanted, atol=2e-4, rtol=1e-4)
    return float((ours - wanted).abs().max())
