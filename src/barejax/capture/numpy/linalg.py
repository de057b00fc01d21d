"""`np.linalg`: which triangle is read, NumPy's tolerances, and `LinAlgError`."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.numpy import creation, operands
from barejax.capture.numpy.table import Array, Inexact, Promoted, Raw, Value, implements, namesakes
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.scopes import is_mapped
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import is_kind, is_traced, traceable
from barejax.core.jax_internals import core

_Pair = tuple[jax.Array, jax.Array]
solver = functools.partial(implements, needs_items=True)

namesakes("linalg.det linalg.slogdet", "a:inexact", needs_items=True)
namesakes("linalg.vector_norm", "x:inexact ord axis keepdims", is_arithmetic=True)


def fail_if(condition: bool | jax.Array, message: str) -> None:
    operands.check_any(condition, lambda: np.linalg.LinAlgError(message))


def adjoint(a: jax.Array) -> jax.Array:
    return a.mT.conj()


def mirrored(a: jax.Array, is_lower: bool, is_conjugated: bool = True) -> jax.Array:
    """The Hermitian or symmetric matrix that one triangle of `a` stands for."""
    above = creation.above_diagonal(*a.shape[-2:])
    full = jnp.where(
        above <= 0 if is_lower else above >= 0, a, adjoint(a) if is_conjugated else a.mT
    )
    return jnp.where(above == 0, full.real, full) if is_conjugated and is_kind(a, "c") else full


@functools.partial(jnp.vectorize, signature="(n,n),(n,k)->(n,k),()")
def _solved(a: jax.Array, b: jax.Array) -> _Pair:
    """The solution, and whether a pivot was 0. Its derivative reuses the factors."""
    factors, _, order = lax.linalg.lu(lax.stop_gradient(a))
    triangular = functools.partial(lax.linalg.triangular_solve, factors, left_side=True)

    def forward(_: object, x: jax.Array) -> jax.Array:
        return triangular(triangular(x[order], lower=True, unit_diagonal=True), lower=False)

    def backward(_: object, x: jax.Array) -> jax.Array:
        x = triangular(x, lower=False, transpose_a=True)
        return triangular(x, lower=True, unit_diagonal=True, transpose_a=True)[jnp.argsort(order)]

    solution = lax.custom_linear_solve(lambda x: a @ x, b, forward, backward)
    return solution, jnp.any(jnp.diagonal(factors) == 0)


@solver("linalg.solve")
def solve(a: Promoted, b: Promoted) -> jax.Array:
    solution, is_singular = _solved(a, b[:, None] if b.ndim == 1 else b)
    fail_if(is_singular, "Singular matrix")
    return solution[..., 0] if b.ndim == 1 else solution


@solver("linalg.inv")
def inverse(a: Promoted) -> jax.Array:
    return solve(a, jnp.eye(a.shape[-1], dtype=a.dtype))


def in_floats(*arrays: jax.Array) -> list[jax.Array]:
    dtype = np.result_type(*(x.dtype if is_kind(x, "fc") else float for x in arrays))
    return [operands.converted(x, dtype) for x in arrays]


@implements("linalg.tensorinv", is_rehearsed=False)
def _tensor_inverse(a: Array, ind: int = 2) -> jax.Array:
    rows, columns = math.prod(a.shape[:ind]), math.prod(a.shape[ind:])
    check(ind <= 0, lambda: ValueError("Invalid ind argument."))
    fail_if(traceable(rows) != traceable(columns), "Last 2 dimensions of the array must be square")
    return inverse(*in_floats(a.reshape(rows, rows))).reshape(a.shape[ind:] + a.shape[:ind])


@implements("linalg.tensorsolve", is_rehearsed=False)
def _tensor_solve(a: Array, b: Array, axes: tuple[int, ...] = ()) -> jax.Array:
    a = jnp.moveaxis(a, axes, range(-len(axes), 0))
    fail_if(traceable(a.size) != traceable(b.size**2), "the tensor does not make a square matrix")
    return solve(*in_floats(a.reshape(b.size, b.size), b.ravel())).reshape(a.shape[b.ndim :])


@solver("linalg.cholesky")
def cholesky(a: Promoted, upper: bool = False) -> jax.Array:
    full = mirrored(a, not upper)
    lower = jnp.tril(lax.linalg.cholesky(full, symmetrize_input=False))
    is_positive = jnp.diagonal(lower, 0, -2, -1).real > 0
    # As in LAPACK, a NaN in the matrix goes through to the factor.
    fail_if(
        ~jnp.all(is_positive, -1) & ~jnp.any(full != full, (-2, -1)),
        "Matrix is not positive definite",
    )
    return adjoint(lower) if upper else lower


@solver("linalg.eigh")
def _eigh(a: Inexact, UPLO: str = "L") -> _Pair:
    return jnp.linalg.eigh(mirrored(a, UPLO.upper() == "L"), symmetrize_input=False)


@solver("linalg.eigvalsh")
def _eigvalsh(a: Inexact, UPLO: str = "L") -> jax.Array:
    return _eigh(a, UPLO)[0]


def as_real_if_numpys(values: jax.Array, model: np.dtype) -> None:
    """Some versions of NumPy give real eigenvalues a real type. Compiled code must know which."""
    if model.kind != "c":
        cause = "this matrix has complex eigenvalues, and the code was compiled for real ones"
        remedy = "Pass a complex matrix, as in `a.astype(complex)`."
        check(jnp.any(values.imag != 0), lambda: unsupported(cause, remedy))


def _finite(a: jax.Array) -> jax.Array:
    fail_if(~jnp.isfinite(a), "Array must not contain infs or NaNs")
    return a


@solver("linalg.eig")
def _eig(a: Inexact, *, result: np.dtype) -> _Pair:
    values, vectors = jnp.linalg.eig(_finite(a))
    as_real_if_numpys(values, result)
    return values, vectors


@solver("linalg.eigvals")
def eigenvalues(a: Inexact, *, result: np.dtype) -> jax.Array:
    values = jnp.linalg.eigvals(_finite(a))
    as_real_if_numpys(values, result)
    return values


@solver("linalg.svd")
def _svd(
    a: Inexact, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = mirrored(a, True) if hermitian else a
    fail_if(a != a, "SVD did not converge")
    return jnp.linalg.svd(a, full_matrices, compute_uv)


@solver("linalg.svdvals")
def _singular_values(x: Inexact) -> jax.Array:
    return _svd(x, compute_uv=False)


@implements("linalg.norm", is_arithmetic=True)
def _norm(x: Inexact, ord: Raw = None, axis: Any = None, keepdims: bool = False) -> jax.Array:
    if is_traced(ord):
        return _norm_of_any_order(x, operands.as_array(ord, float), axis, keepdims)
    if ord in (2, -2, "nuc") and len(operands.axes_of(axis, x.ndim)) == 2:
        fail_if(x != x, "SVD did not converge")
    return jnp.linalg.norm(x, ord, axis, keepdims)


def _norm_of_any_order(x: jax.Array, order: jax.Array, axis: Any, keepdims: bool) -> jax.Array:
    if len(operands.axes_of(axis, x.ndim)) != 1:
        raise unsupported("the `ord` of a matrix norm must be a constant", "Make it static.")

    def by_powers() -> jax.Array:
        power = order.astype(jnp.finfo(x.dtype).dtype)
        return jnp.sum(jnp.abs(x) ** power, axis, keepdims=keepdims) ** (1 / power)

    def least() -> jax.Array:
        return jnp.min(jnp.abs(x), axis, keepdims=keepdims, initial=np.inf)

    usual = (2, 1, 0, np.inf)
    ways = [functools.partial(jnp.linalg.norm, x, each, axis, keepdims) for each in usual]
    which = jnp.argmax(jnp.append(order == np.array([*usual, -np.inf]), True))
    return jax.lax.switch(which, [*ways, least, by_powers])


@implements("linalg.matrix_norm", is_arithmetic=True)
def _matrix_norm(x: Inexact, keepdims: bool = False, ord: Any = "fro") -> jax.Array:
    return _norm(x, ord, (-2, -1), keepdims)


@solver("linalg.qr")
def _qr(a: Promoted, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f'the mode "{mode}" of `qr` is not compiled', 'Use "reduced".')
    return jnp.linalg.qr(a, mode)


def _rounding(a: jax.Array, precision: np.dtype) -> jax.Array:
    return traceable(core.max_dim(*a.shape[-2:])) * jnp.finfo(precision).eps


@solver("linalg.pinv")
def _pinv(
    a: Promoted, rcond: Value | None = None, hermitian: bool = False, rtol: Value | None = 1e-15
) -> jax.Array:
    a = mirrored(a, True) if hermitian else a
    fail_if(a != a, "SVD did not converge")
    limit = rtol if rcond is None else rcond
    return jnp.linalg.pinv(a, _rounding(a, a.dtype) if limit is None else operands.as_array(limit))


@solver("linalg.matrix_rank")
def _rank(
    A: Array, tol: Value | None = None, hermitian: bool = False, rtol: Value | None = None
) -> jax.Array:
    if A.ndim < 2:
        return jnp.any(A != 0)
    values = _svd(in_floats(A)[0], compute_uv=False, hermitian=hermitian)
    if tol is None:
        share = _rounding(A, values.dtype) if rtol is None else operands.as_array(rtol)
        tol = values.max(-1) * share
    return jnp.sum(values > operands.as_array(tol)[..., None], -1)


@solver("linalg.cond")
def _condition(x: Inexact, p: object = None) -> jax.Array:
    if p in (None, 2, -2):
        values = _singular_values(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        inverted, is_singular = _solved(x, jnp.eye(x.shape[-1], dtype=x.dtype))
        sizes = [jnp.linalg.norm(each, p, (-2, -1)) for each in (x, inverted)]  # type: ignore[arg-type]
        ratio = jnp.where(is_singular, jnp.nan, sizes[0] * sizes[1])
    return jnp.where(jnp.isnan(ratio) & jnp.all(x == x, (-2, -1)), jnp.inf, ratio)


@solver("linalg.lstsq")
def least_squares(a: Promoted, b: Promoted, rcond: Value | None = None) -> tuple[jax.Array, ...]:
    fail_if(a != a, "SVD did not converge in Linear Least Squares")
    share = _rounding(a, a.dtype) if rcond is None else operands.as_array(rcond)
    share = jnp.where(share < 0, jnp.finfo(a.dtype).eps / 2, share)
    left, values, right = jnp.linalg.svd(a, full_matrices=False)
    is_kept = values > share * values[0]
    scales = jnp.where(is_kept, 1 / jnp.where(is_kept, values, 1), 0).astype(a.dtype)
    columns = b[:, None] if b.ndim == 1 else b
    x = adjoint(right) @ (scales[:, None] * (adjoint(left) @ columns))
    rank, residuals = jnp.sum(is_kept), jnp.sum(abs(columns - a @ x) ** 2, 0)
    has_residuals = (traceable(a.shape[0] - a.shape[1]) > 0, rank == traceable(a.shape[1]))
    if has_residuals[0] is False:
        residuals = residuals[:0]
    elif not is_mapped():
        count = jnp.where(has_residuals[0] & has_residuals[1], traceable(residuals.shape[0]), 0)
        residuals = gathering.taken(residuals, jnp.arange(symbols.bound(symbols.as_integer(count))))
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, values


@solver("linalg.matrix_power", is_arithmetic=True)
def _matrix_power(a: Promoted, n: Value) -> jax.Array:
    if not is_traced(n):
        return jnp.linalg.matrix_power(inverse(a) if n < 0 else a, abs(int(n)))  # type: ignore[operator, arg-type]
    count = symbols.as_integer(n)
    if is_kind(a, "fc"):
        a = lax.cond(count < 0, inverse, lambda same: same, a)
    else:
        cause = "a negative power of a matrix is of floats, and this was compiled for integers"
        check(count < 0, lambda: unsupported(cause, "Convert the matrix with `.astype(float)`."))

    def step(state: tuple[jax.Array, jax.Array, jax.Array]) -> Any:
        result, square, bits = state
        return jnp.where(bits & 1, result @ square, result), square @ square, bits >> 1

    start = jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=a.dtype), a.shape), a, abs(count)
    return lax.while_loop(lambda state: state[2] > 0, step, start)[0]
