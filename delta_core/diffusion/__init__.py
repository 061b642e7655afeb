"""The denoiser, its noise levels, the samplers, guidance and the diffusion classifier."""
