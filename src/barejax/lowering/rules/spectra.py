"""Decompositions whose unused results would cost more than the used ones."""

import functools

from barejax.decompositions.linalg.eigh import eigh
from barejax.lowering.registry import Results, rule
from barejax.lowering.walker import Context
from barejax.mlir import ir


@rule("eigh")
def _eigenvalues(ctx: Context, a: ir.Value, **params: object) -> Results:
    """JAX drops no value that a `while` carries, so `eigvalsh` would still rotate its vectors."""
    if ctx.used[0]:
        return NotImplemented
    return [None, *ctx.call(functools.partial(eigh, with_vectors=False, **params), [a])]
