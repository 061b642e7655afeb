"""Exporting a finished run as a diffusers pipeline that needs nothing of this package."""
