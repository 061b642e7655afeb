"""Running many cells on this machine."""
