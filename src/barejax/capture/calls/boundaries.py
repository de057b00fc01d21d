"""Calls of code with another meaning than its caller: JAX, or a function that states its own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import jax

from barejax.capture.arrays.reading import read, read_all
from barejax.capture.arrays.references import mark_numpy, reference_of
from barejax.capture.calls import wide_numbers
from barejax.capture.state import deferral, meaning, numbers, widths
from barejax.capture.state.session import current
from barejax.capture.state.values import (
    Handle,
    Proxy,
    Tracer,
    cast,
    default_dtype,
    is_array,
    is_kind,
    is_traced,
)
from barejax.core.jax_internals import PyTreeDef
from barejax.core.semantics import Semantics

_T = TypeVar("_T")
_Arguments = tuple[object, ...]
_Keywords = dict[str, object]

# These change an argument, which its twin would hide. So does any call with `out`.
_IN_PLACE = frozenset(
    ("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle")
)
# These make what is likely to be a buffer for JAX's values.
_BLANKS = ("empty", "full", "ones", "zeros")


def call_jax(
    run: Callable[..., object], callee: object, args: _Arguments, kwargs: _Keywords
) -> object:
    """Calls one of JAX's functions. What it calls back has JAX's meaning, as it gets tracers."""
    own = current().semantics
    semantics = replace(own, name="jax") if own.is_numpy else own
    with semantics.precision():
        args, kwargs = wide_numbers.prepared(callee, args, kwargs)
    return call_under(semantics, functools.partial(run, callee), args, kwargs)


def call_numpy(
    run: Callable[..., object], name: str, args: _Arguments, kwargs: _Keywords
) -> object:
    """Calls a function of NumPy's under JAX's meaning. On values of its own it keeps their bits."""
    if meaning.is_numpy():
        return run(*args, **kwargs)
    leaves = jax.tree.leaves((args, kwargs), is_leaf=lambda leaf: isinstance(leaf, Proxy))
    if any(isinstance(x, Proxy) for x in leaves):
        return run(*args, **kwargs)
    values = list(map(read, leaves))
    if not all(map(widths.is_exact, values)) or not any(map(is_traced, values)):
        return run(*args, **kwargs)
    if name in _IN_PLACE or "out" in kwargs or (name == "nan_to_num" and "copy" in kwargs):
        if deferral.are_wide(*values):
            deferral.prefer_own_types(numbers.common_loop(*values))
        return run(*args, **kwargs)
    shows_operand = False

    def computed(*args: object, **kwargs: object) -> object:
        nonlocal shows_operand
        result = run(*args, **kwargs)
        given = {root for x in _arrays((args, kwargs)) for root in reference_of(x).roots()}
        shows_operand = any(given.intersection(reference_of(x).roots()) for x in _arrays(result))
        return result

    wide = widths.by_numpy(computed, *read_all(args), **read_all(kwargs))
    is_filled = name.startswith("full") and any(
        map(is_traced, (*args[1:2], kwargs.get("fill_value")))
    )
    if not shows_operand and (is_filled or not name.startswith(_BLANKS)):
        for array in _arrays(wide):
            mark_numpy(array)
        return wide
    # A view must be of the operand itself and not of its twin, and a buffer needs no conversion.
    result = run(*args, **kwargs)
    for own, model in zip(_arrays(result), _arrays(wide), strict=False):
        if isinstance(contents := read(own), Tracer) and not widths.has_twin(contents):
            twin = functools.partial(widths.exact, model)
            numbers.amend(contents, exact=twin, **numbers.origin(model))
    return result


def _arrays(tree: object) -> list[Handle]:
    return list(filter(is_array, jax.tree.leaves(tree)))


def call_under(
    semantics: Semantics, function: Callable[..., object], args: _Arguments, kwargs: _Keywords
) -> object:
    """Calls `function` with `semantics`. Values take on the types of the side that gets them."""
    outer = current().semantics
    with meaning.switched(semantics):
        if outer.is_numpy and not semantics.is_numpy:
            args, kwargs = _converted(_narrowed, (args, kwargs))
        result = function(*args, **kwargs)
    return _converted(_strong, result) if outer.is_numpy and not semantics.is_numpy else result


def _converted(convert: Callable[[Tracer], object], tree: _T) -> _T:
    """`tree` with its tracers converted. Where none changes, it is the same object."""
    structure: PyTreeDef
    leaves, structure = jax.tree.flatten(tree, is_leaf=lambda leaf: isinstance(leaf, Proxy))
    new = [convert(leaf) if isinstance(leaf, Tracer) else leaf for leaf in leaves]
    return tree if all(a is b for a, b in zip(new, leaves)) else structure.unflatten(new)


def _narrowed(value: Tracer) -> object:
    if not is_kind(value, "iufc") or default_dtype(value.dtype) == value.dtype:
        return value
    widths.require_fit(value, default_dtype(value.dtype))
    return cast(read(value), default_dtype(value.dtype), value.weak_type)


def _strong(value: Tracer) -> object:
    """To NumPy's meaning, a weak type would be that of a Python number."""
    return cast(read(value), value.dtype) if getattr(value.aval, "weak_type", False) else value
