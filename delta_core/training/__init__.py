"""Training a method in memory, and the model that results."""
