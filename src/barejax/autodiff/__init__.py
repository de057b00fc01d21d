"""Automatic differentiation, of any order, through loops and branches that depend on the data.

`differentiable` shows a function to JAX as one operation, an *opaque call*, whose derivative rules
are ours. JAX's transformations turn opaque calls into other opaque calls, and `expand_opaque_calls`
makes loops and tapes of them before lowering.
"""

from barejax.autodiff import checking
from barejax.autodiff.closures import closing
from barejax.autodiff.entry import (
    differentiable,
    forward_differentiable,
    is_differentiating,
    opaque,
)
from barejax.autodiff.expansion import expand_opaque_calls
from barejax.autodiff.reading import in_precision_of

__all__ = [
    "checking",
    "closing",
    "differentiable",
    "expand_opaque_calls",
    "forward_differentiable",
    "in_precision_of",
    "is_differentiating",
    "opaque",
]
