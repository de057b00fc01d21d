"""`shapes="auto"`: which axes to make symbolic, and whether the result can be trusted."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from barejax.autodiff.reading import all_equations
from barejax.core.captured import Assembly, Captured, Scalar
from barejax.core.jax_internals import Aval, Dim, dim_variables, equation_location
from barejax.core.limits import LONGEST_AXIS
from barejax.driver import shapes
from barejax.driver.size_checks import SizeDoubt, sizes_used_as_values

Sizes = tuple[tuple[int, ...], ...]  # The shape of each leaf of a call.

# JAX treats sizes 0 and 1 specially in many places, so they get versions of their own.
LEAST_SIZE = 2
_SIZES_BEFORE_SYMBOL = 3
_MOST_ATTEMPTS = 4


def _relation(base: Sequence[int], axis: Sequence[int]) -> tuple[int, int] | None:
    """`(a, b)` if `axis` has always been `a * base + b`."""
    slope = (max(axis) - min(axis)) // (max(base) - min(base))
    offset = axis[0] - slope * base[0]
    holds = all(size == slope * n + offset for n, size in zip(base, axis))
    return (slope, offset) if holds and slope * LEAST_SIZE + offset >= LEAST_SIZE else None


def guess_specs(history: Sequence[Sizes]) -> Iterator[list[str]]:
    """Specs for the leaves of the last call, the most general first."""
    axes = list(zip(*([size for shape in sizes for size in shape] for sizes in history)))
    changing = {axis for axis in axes if len(set(axis)) >= _SIZES_BEFORE_SYMBOL}
    bases: list[tuple[int, ...]] = []
    terms = {}
    for axis in sorted(changing, key=lambda axis: (max(axis) - min(axis), axis)):
        related = ((base, *found) for base in bases if (found := _relation(base, axis)))
        terms[axis] = next(related, (axis, 1, 0))
        if terms[axis][0] == axis:
            bases.append(axis)
    bases.sort(key=axes.index)
    names = {base: "nmkpq"[i] if i < 5 else f"n{i}" for i, base in enumerate(bases)}

    def text(axis: tuple[int, ...], fixed: tuple[int, ...] | None) -> str:
        if axis not in terms or terms[axis][0] == fixed:
            return str(axis[-1])
        base, slope, offset = terms[axis]
        return f"{slope}*{names[base]} {offset:+}"

    # Where not every axis can be symbolic, all but one may be.
    choices = [None, *reversed(bases)] if len(bases) > 1 else [None] * len(bases)
    for fixed in choices[:_MOST_ATTEMPTS]:
        texts = (text(axis, fixed) for axis in axes)
        yield [", ".join(next(texts) for _ in shape) for shape in history[-1]]


def largest_symbol(captured: Captured) -> int:
    """The highest value for the traced symbols at which each size that is used as a number fits.

    Raises `SizeDoubt` if the symbolic version should serve no size at all.
    """
    if captured.for_fixed_sizes:
        raise SizeDoubt(*captured.for_fixed_sizes)
    _check_speed(captured)
    names = shapes.symbols_of(captured.jaxpr.in_avals)
    used = sizes_used_as_values(captured.jaxpr.jaxpr)
    checks = [(dim, np.iinfo(dtype).max) for dim, dtype in used if dim_variables(dim) <= set(names)]
    low, high = 1, captured.largest_size or LONGEST_AXIS
    while checks and high - low > max(low >> 6, 1):
        values = dict.fromkeys(names, middle := (low + high) // 2)
        fits = all(abs(int(shapes.substitute(dim, values))) <= most for dim, most in checks)
        low, high = (middle, high) if fits else (low, middle)
    return low if checks else high


def _check_speed(captured: Captured) -> None:
    """Raises if a version for each size would be much faster."""
    names = set(shapes.symbols_of(captured.jaxpr.in_avals))
    for equation in all_equations(captured.jaxpr):
        lengths = equation.params["fft_lengths"] if equation.primitive.name == "fft" else ()
        if any(dim_variables(length) & names for length in lengths):
            cause = "an FFT of a fixed length is several times as fast"
            raise SizeDoubt(cause, equation_location(equation))


def check_agreement(symbolic: Captured, static: Captured, values: Mapping[str, int]) -> None:
    """Raises unless the results have the same types in both traces, given the symbols' values."""

    def shape(aval: Aval) -> list[Dim | None]:
        known = (dim if dim_variables(dim) <= set(values) else None for dim in aval.shape)
        return [None if dim is None else shapes.substitute(dim, values) for dim in known]

    def outline(captured: Captured) -> object:
        """A number may be a result in one trace and a constant in the other."""
        assembly = captured.assembly or Assembly(None)
        results = itertools.zip_longest(captured.jaxpr.out_avals, assembly.scalars)
        arrays = [x for x, scalar in results if scalar in (None, Scalar.NONE)]
        structure = assembly.number_types if captured.assembly else captured.result_tree
        return (
            structure,
            captured.updated_inputs,
            [(x.dtype, x.weak_type, shape(x)) for x in arrays],
        )

    if outline(symbolic) != outline(static):
        raise SizeDoubt("the results have other types when sizes are symbolic", static.location)
