"""Jaxpr to jaxpr: hard primitives written with easy ones, and differentiable loops."""

# Importing a module registers its composites.
from barejax.transforms import fft, linalg, special  # noqa: F401
