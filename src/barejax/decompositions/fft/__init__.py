"""The discrete Fourier transform, of any length in O(n log n)."""

from barejax.decompositions.fft import axes  # noqa: F401  (Registers the decomposition.)
