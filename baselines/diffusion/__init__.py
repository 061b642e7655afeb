"""Diffusion models other than DELTA: Table 2's, a two-stage control, and a learned prior."""
