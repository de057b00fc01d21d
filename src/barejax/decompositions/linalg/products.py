"""Primitives that only name a computation which JAX can already spell out."""

from jax import Array

from barejax.core import jax_internals
from barejax.decompositions.linalg.arrays import over_batch
from barejax.decompositions.linalg.numerics import matmul
from barejax.decompositions.registry import decomposition


@decomposition("symmetric_product")
@over_batch(2, 2)
def symmetric_product(a: Array, c: Array, *, alpha: float, beta: float) -> Array:
    return (alpha * matmul(a, a, (1, 1)) + beta * c).astype(c.dtype)


@decomposition("custom_linear_solve")
def custom_linear_solve(*operands: Array, **params: object) -> list[Array]:
    """Runs the user's solver. The other jaxprs of the equation serve differentiation only."""
    return jax_internals.custom_linear_solve(*operands, **params)
