"""Classifiers for mostly missing labels."""
