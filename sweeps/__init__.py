"""The Hydra configs, loaded as pkg://sweeps."""
