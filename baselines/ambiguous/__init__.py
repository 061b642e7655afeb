"""Classifiers for candidate sets."""
