"""Small tools that know nothing of diffusion: seeds, devices and checks of settings."""
