"""Fills the table. Importing a family of functions enters them."""

from barejax.capture.numpy import (  # noqa: F401
    calculus,
    cosine_transforms,
    creation,
    elementwise,
    fft,
    filters,
    formulas,
    indices,
    linalg,
    polynomials,
    products,
    reductions,
    scipy_linalg,
    scipy_signals,
    scipy_special,
    shapes,
    sorting,
    statistics,
)
