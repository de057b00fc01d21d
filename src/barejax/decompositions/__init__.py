"""Jaxpr to jaxpr: hard primitives written with easy ones, and differentiable loops."""

# Importing a module registers its decompositions.
from barejax.decompositions import fft, linalg, special  # noqa: F401
