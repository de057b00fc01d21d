"""Derivatives of any order through loops and branches whose course depends on the data.

`differentiable` shows a function to JAX as one operation, a *region*. JAX's transformations turn
regions into other regions, and `expand_regions` makes loops and tapes of them before lowering.
"""

from barejax.transforms.differentiable.closures import closing
from barejax.transforms.differentiable.entry import (
    differentiable,
    forward_differentiable,
    is_differentiating,
    mappable,
)
from barejax.transforms.differentiable.expansion import expand_regions
from barejax.transforms.differentiable.reading import in_precision_of

__all__ = [
    "closing",
    "differentiable",
    "expand_regions",
    "forward_differentiable",
    "in_precision_of",
    "is_differentiating",
    "mappable",
]
