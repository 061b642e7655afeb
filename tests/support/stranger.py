"""Somebody who has been given exported pipelines, and nothing else of ours."""

import sys

HIDDEN = ("delta_core", "baselines", "benchmark", "own_net", "own_gain")


def draw_without_our_packages(settings_by_folder):
    """Save an image beside each folder. It spoils the imports of the process that calls it."""
    from diffusers import DiffusionPipeline

    loaded = [name for name in sys.modules if name.partition(".")[0] in HIDDEN]
    sys.modules.update(dict.fromkeys([*HIDDEN, *loaded]))  # Importing any of these then fails.
    pipelines = {
        folder: DiffusionPipeline.from_pretrained(folder, trust_remote_code=True)
        for folder in settings_by_folder
    }
    for folder, how in settings_by_folder.items():
        pipelines[folder]("high", count=2, seed=3, **how).images[1].save(f"{folder}.png")
