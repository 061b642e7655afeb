"""DELTA and its ablations, one file each, on the two bases `diffusion` and `joint`."""
