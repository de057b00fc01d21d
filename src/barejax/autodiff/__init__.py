"""Derivatives of any order through loops and branches whose course depends on the data.

`differentiable` shows a function to JAX as one operation, a *region*. JAX's transformations turn
regions into other regions, and `expand_regions` makes loops and tapes of them before lowering.
"""

from barejax.autodiff.closures import closing
from barejax.autodiff.entry import (
    differentiable,
    forward_differentiable,
    is_differentiating,
    mappable,
)
from barejax.autodiff.expansion import expand_regions
from barejax.autodiff.reading import in_precision_of

__all__ = [
    "closing",
    "differentiable",
    "expand_regions",
    "forward_differentiable",
    "in_precision_of",
    "is_differentiating",
    "mappable",
]
