"""JAX's linear-algebra primitives, with LAPACK's conventions and none of its code."""

# Importing a module registers its decompositions.
from barejax.decompositions.linalg import (  # noqa: F401
    cholesky,
    condense,
    eig,
    eigh,
    lu,
    products,
    qr,
    schur,
    svd,
    triangular,
    tridiagonal_solve,
)
