"""The parts of spectral decompositions that JAX's own operations would do at a greater cost."""

import functools
from collections.abc import Sequence

import numpy as np

from barejax.decompositions.fft.fixed_length import butterflies_p
from barejax.decompositions.fft.roots import exact_roots
from barejax.decompositions.linalg.eigh import eigh
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.walker import Context
from barejax.mlir import ir

_Complex = tuple[Number, Number]


@rule("eigh")
def _eigenvalues(ctx: Context, a: ir.Value, **params: object) -> Results:
    """JAX drops no value that a `while` carries, so `eigvalsh` would still rotate its vectors."""
    if ctx.used[0]:
        return NotImplemented
    return [None, *ctx.call(functools.partial(eigh, with_vectors=False, **params), [a])]


@rule(butterflies_p.name)
def _butterflies(ctx: Context, *operands: ir.Value) -> Results:
    """Each item chooses among all the results of its butterfly, which the unrolled code shares."""
    radix, remaining, _ = ctx.avals_in[0].shape

    def element(at: list[Number]) -> _Complex:
        row, which, column = at

        def read(first: int, *place: Number | int) -> _Complex:
            x, y = (arrays.read(operands[k], ctx.avals_in[k], place) for k in (first, first + 1))
            return x, y

        results = _small_transform([read(0, k, row, column) for k in range(radix)])
        real, imaginary = results[0]
        for k, (x, y) in enumerate(results[1:], 1):
            if remaining > 1:
                c, s = read(2, k, row)
                x, y = _plus(x, c, -(y * s)), _plus(x, s, y * c)
            real, imaginary = (which == k).where(x, real), (which == k).where(y, imaginary)
        return real, imaginary

    return arrays.generate_several(ctx, ctx.avals_out, element)


def _plus(x: Number, factor: Number | float, term: Number) -> Number:
    return (x * factor).relaxed("contract", "arith.addf", term)


def _small_transform(items: list[_Complex]) -> list[_Complex]:
    """The discrete Fourier transform of two to five items."""

    def sum_and_gap(a: _Complex, b: _Complex) -> list[_Complex]:
        return [(a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])]

    def turned(a: _Complex, b: _Complex) -> list[_Complex]:
        """`a - 1j * b` and `a + 1j * b`."""
        return [(a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])]

    n = len(items)
    if n == 2:
        return sum_and_gap(*items)
    if n == 4:
        even, odd = sum_and_gap(*items[::2]), sum_and_gap(*items[1::2])
        (first, third), (second, fourth) = sum_and_gap(even[0], odd[0]), turned(even[1], odd[1])
        return [first, second, third, fourth]
    # Opposite items share their cosines, and their sines but for the sign.
    sums, gaps = zip(*(sum_and_gap(items[j], items[n - j]) for j in range(1, n // 2 + 1)))

    def weighted(terms: Sequence[_Complex], weights: np.ndarray) -> _Complex:
        x, y = (part * float(weights[0]) for part in terms[0])
        for term, weight in zip(terms[1:], map(float, weights[1:])):
            x, y = _plus(term[0], weight, x), _plus(term[1], weight, y)
        return x, y

    results = [weighted([items[0], *sums], np.ones(n)), *items[1:]]
    for k in range(1, n // 2 + 1):
        roots = exact_roots(n, k * np.arange(n // 2 + 1))
        pair = weighted([items[0], *sums], roots.real), weighted(gaps, -roots.imag[1:])
        results[k], results[n - k] = turned(*pair)
    return results
