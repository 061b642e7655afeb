"""A pretrained unconditional U-Net as the network of any diffusion method."""

from collections.abc import Sequence

from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import UNetFiles
from delta_core.networks.diffusers_unet import DiffusersUNet


def load_unet(
    image_shape: Sequence[int], num_classes: int, model: ModelFiles, head_width: int | None = None
) -> DiffusersUNet:
    files = UNetFiles(model)
    _check_images(files, image_shape)
    trained = files.load()
    network = DiffusersUNet(image_shape, num_classes, *files.described(), head_width)
    network.last.load_state_dict(trained.conv_out.state_dict())
    del trained.conv_out
    network.unet.load_state_dict(trained.state_dict())
    return network


def _check_images(files: UNetFiles, image_shape: Sequence[int]) -> None:
    channels, name = files.image_shape[0], files.files.name
    if not channels == image_shape[0] == files.config.get("out_channels", 3):
        raise ValueError(
            f"{name} is for images with {channels} channels, and these have {image_shape[0]}. "
            "Name another dataset, or another method.network.model."
        )
    shrink = 2 ** (len(files.config["block_out_channels"]) - 1)
    if any(side % shrink for side in image_shape[1:]):
        raise ValueError(
            f"{name} needs a resolution that is a multiple of {shrink}, not {image_shape[-1]}. "
            f"It was trained at resolution={files.image_shape[-1]}."
        )
