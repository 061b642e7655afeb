"""Building a method and training it, with checkpoints."""
