"""Shape specs such as `"n, 3"`, and tracing so that the result holds for sizes 0 and 1 too.

JAX takes every symbol to be at least 1, and simplifies accordingly. A trace that is to hold from
the size `least` upwards therefore sees the user's `n` as `n + (least - 1)`.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax

from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import (
    Aval,
    Dim,
    PyTreeDef,
    core,
    dim_variables,
    evaluate_dim,
    linear_dim,
    split_linear,
)

_T = TypeVar("_T")
Name = Callable[[int], str]  # Names a leaf for a message, as in "argument x['w']".

_HIGHEST_LEAST = 1 << 12
_OPERATIONS = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": core.max_dim,
    "min": core.min_dim,
}
is_symbolic = jax.export.is_symbolic_dim


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    return evaluate_dim(dim, values.__getitem__, lambda name, a, b: _OPERATIONS[name](a, b))


def _in_order(avals: Sequence[Aval]) -> list[Dim]:
    return [dim for aval in avals for dim in aval.shape if is_symbolic(dim)]


def symbols_of(avals: Sequence[Aval]) -> list[str]:
    """The symbols in order of first appearance."""
    names = (name for dim in _in_order(avals) for name in sorted(dim_variables(dim)))
    return list(dict.fromkeys(names))


def leaf_specs(spec: Any, argument: Any, name: str) -> list[str | None]:
    """One spec for each leaf of `argument`, from a spec that is a prefix of its pytree."""

    def is_spec(node: Any) -> bool:
        return node is None or isinstance(node, str)

    structure: PyTreeDef
    specs, structure = jax.tree.flatten(spec, is_leaf=is_spec)
    if not all(map(is_spec, specs)):
        raise ArgumentError(
            f"the shape spec of {name} is {spec!r}",
            remedy='A spec is a string such as "n, 3", or None, or a pytree of those.',
        )
    try:
        parts = structure.flatten_up_to(argument)
    except ValueError as error:
        cause = f"the shape spec {spec!r} does not have the structure of {name}: {error}"
        raise ArgumentError(cause) from None
    return [text for text, part in zip(specs, parts) for _ in jax.tree.leaves(part)]


def parse(specs: Sequence[str | None], avals: Sequence[Aval], name: Name) -> list[Aval]:
    """`avals` with the shapes that the specs give them, in one new scope."""
    scope = jax.export.SymbolicScope()
    parsed = []
    for index, (spec, aval) in enumerate(zip(specs, avals, strict=True)):
        parts = _axis_specs(spec, aval.shape, name, index)
        try:
            shape = jax.export.symbolic_shape(", ".join(parts), scope=scope)
        except Exception as error:  # JAX's parser lets the tokenizer's errors through.
            cause = f"cannot read the shape spec {spec!r} of {name(index)}: {error}"
            raise ArgumentError(cause) from None
        parsed.append(aval.update(shape=shape))
    return parsed


def _axis_specs(spec: str | None, shape: Sequence[int], name: Name, index: int) -> list[str]:
    """The text for each axis, with the actual sizes in place of `_` and `...`."""
    text = "..." if spec is None else spec.strip()
    if text.startswith("(") and text.endswith(")") and _split(text) == [text]:
        text = text[1:-1]
    parts = _split(text)
    if parts[-1:] == ["..."]:
        parts[-1:] = ["_"] * (len(shape) - len(parts) + 1)
    if len(parts) != len(shape):
        raise ArgumentError(
            f"{name(index)} has shape {tuple(shape)}, "
            f"but its spec {spec!r} has {len(parts)} {'axis' if len(parts) == 1 else 'axes'}"
        )
    return [str(size) if part == "_" else part for part, size in zip(parts, shape)]


def _split(text: str) -> list[str]:
    """Cuts at the commas that are outside parentheses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    parts = [part.strip() for part in parts]
    return parts if parts[-1] else parts[:-1]


def solve(symbolic: Sequence[Aval], actual: Sequence[Aval], name: Name) -> dict[str, int]:
    """The value of each symbol. Raises where the actual shapes contradict the symbolic ones."""
    values: dict[str, int] = {}
    sources: dict[str, str] = {}
    pending = [
        (index, axis, dim, size)
        for index, (wanted, given) in enumerate(zip(symbolic, actual))
        for axis, (dim, size) in enumerate(zip(wanted.shape, given.shape))
    ]
    pending.sort(key=lambda item: len(dim_variables(item[2])))
    while pending:
        postponed = []
        for index, axis, dim, size in pending:
            unknown = sorted(dim_variables(dim) - set(values))
            split = split_linear(dim, unknown[0]) if len(unknown) == 1 else None
            if unknown and not split:
                postponed.append((index, axis, dim, size))
                continue
            found = f"{name(index)} has size {size} on axis {axis}" if unknown else ""
            if split:
                value, remainder = divmod(size - substitute(split[1], values), split[0])
                if remainder or value < 0:
                    cause = f"{found}, but its spec is {dim}, and no size {unknown[0]} gives that"
                    raise ArgumentError(cause)
                values[unknown[0]], sources[unknown[0]] = value, f"axis {axis} of {name(index)}"
            elif size != (expected := substitute(dim, values)):
                reasons = [f"{n} is {values[n]} from {sources[n]}" for n in dim_variables(dim)]
                why = f" ({dim}, where {' and '.join(sorted(reasons))})" if reasons else ""
                raise ArgumentError(
                    f"{name(index)} has size {size} on axis {axis}, "
                    f"but its spec needs {expected}{why}"
                )
        if len(postponed) == len(pending):
            index, axis, dim, _ = postponed[0]
            raise ArgumentError(
                f"the symbols of {dim}, on axis {axis} of {name(index)}, cannot be worked out",
                remedy="Give each symbol an axis in which it is the only new one, as in 2*n + 1.",
            )
        pending = postponed
    return values


def shifted(avals: Sequence[Aval], least: Mapping[str, int]) -> list[Aval]:
    """The types to trace with so that each symbol ranges from its `least` upwards."""
    scope = jax.export.SymbolicScope()  # A new one, so that JAX reuses no earlier trace.
    values = {
        n: jax.export.symbolic_shape(n, scope=scope)[0] + (low - 1) for n, low in least.items()
    }
    return [aval.update(shape=tuple(substitute(d, values) for d in aval.shape)) for aval in avals]


def trace_widest(
    avals: Sequence[Aval], trace: Callable[[list[Aval]], _T], start: int = 0
) -> tuple[_T, dict[str, int]]:
    """Calls `trace` on shifted `avals`, with the lowest sizes from `start` up for which it works.

    Returns its result and the least size of each symbol. If none works, raises the error that
    `trace` gives for the symbols as the user wrote them, or for `start` if that is higher.
    """
    names = symbols_of(avals)
    outcomes: dict[tuple[int, ...], Any] = {}

    def works(least: Sequence[int]) -> bool:
        key = tuple(least)
        if key not in outcomes:
            try:
                outcomes[key] = trace(shifted(avals, dict(zip(names, key))))
            except Error as error:  # Capture and lowering report JAX's refusals as ours.
                outcomes[key] = error
        return not isinstance(outcomes[key], Error)

    plain = [max(start, 1)] * len(names)
    candidates = ([start] * len(names), plain, [_HIGHEST_LEAST] * len(names))
    least = next(filter(works, candidates), None)
    if least is None:
        raise outcomes[tuple(plain)]
    for index in range(len(names)):
        # Bounds are mostly small: double from below, and then bisect.
        low, high = start, least[index]
        while low < high:
            trial = min(max(2 * low - 2, low), (low + high) // 2)
            if works([*least[:index], trial, *least[index + 1 :]]):
                high = least[index] = trial
            else:
                low = trial + 1
    return outcomes[tuple(least)], dict(zip(names, least))


def equal_sizes(avals: Sequence[Aval]) -> Iterator[tuple[int, int, int, int, int]]:
    """Each symbolic axis that is an earlier one plus a constant: its array and position, those of
    the earlier one, and the constant."""
    first: dict[tuple[str, int], tuple[int, int, int]] = {}
    for index, aval in enumerate(avals):
        for axis, dim in enumerate(aval.shape):
            if is_symbolic(dim) and (linear := linear_dim(dim)):
                j, other, offset = first.setdefault(linear[:2], (index, axis, linear[2]))
                if (j, other) != (index, axis):
                    yield index, axis, j, other, linear[2] - offset
