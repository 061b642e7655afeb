# This is `renderer_dit` on pixels, for images that are too small for the autoencoder.

defaults: [renderer_dit, _self_]
label: Renderer (DiT on pixels)
_declares_:
  position: 72
network:
  patch: 4
  _autoencoder_: null
