"""Classifiers for noisy labels."""
