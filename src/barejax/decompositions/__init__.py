"""Decompositions: hard primitives, such as LU and the FFT, written in JAX with simpler ones."""

# Importing a module registers its decompositions.
from barejax.decompositions import fft, linalg, special  # noqa: F401
