"""Branches and loops: Python's own on constants, and JAX's structured kind on run-time values."""
