"""Models in the hub's formats, small enough for 8x8 bars. Their weights are random."""

import torch

# torch lists its tensor constructors at the first use of a device context. transformers swaps
# linspace while it loads a model, so if that use were its own, later tests would get no meta ones.
with torch.device("meta"):
    torch.empty(0)


def save_encoder(folder, seed=0, blind=False):
    """One patch, so its class token is nearly linear in the pixels. A blind one ignores them."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 1}
    model = Dinov2Model(Dinov2Config(**sizes, image_size=8, patch_size=8, initializer_range=0.1))
    if blind:  # it sees only an odd row, which never holds a bar
        model.embeddings.patch_embeddings.projection.weight.data[:, :, [0, 2, 3, 4, 5, 6, 7]] = 0
    model.save_pretrained(folder)
    return folder


def save_generator(folder, **scheduler):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    torch.manual_seed(0)
    unet = UNet2DModel(
        sample_size=8,
        in_channels=1,
        out_channels=1,
        block_out_channels=(16, 32),
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        layers_per_block=1,
        norm_num_groups=2,
    )
    DDPMPipeline(unet, DDPMScheduler(**scheduler)).save_pretrained(folder)
    return folder


def save_autoencoder(folder):
    """It halves each side, and its random weights keep enough of a bar to tell the classes."""
    from diffusers import AutoencoderKL

    torch.manual_seed(0)
    AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        block_out_channels=(8, 8),
        norm_num_groups=2,
        scaling_factor=4.0,
    ).save_pretrained(folder)
    return folder
