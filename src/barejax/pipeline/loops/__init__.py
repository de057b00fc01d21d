"""Passes on scalar loops: canonical form, bounds-check elimination and versioning."""
