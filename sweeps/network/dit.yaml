# A diffusion transformer, which works on an autoencoder's latents. The defaults have the size of
# DiT-S/2, and suit a GPU at 64 to 256 pixels.

_target_: delta_core.networks.DiT
# Each token has this many channels.
width: 384
# The network has this many blocks.
depth: 12
# A token is a square with this many of the latent's pixels a side.
patch: 2
# If this is set, only a head of this width runs for each class. DELTA-fast sets it.
head_width: null
# The cell's `autoencoder` is this one, unless you set it. With autoencoder=null it sees pixels.
_autoencoder_: stabilityai/sd-vae-ft-mse
_method_: {lr: 0.0005}
