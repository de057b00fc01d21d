"""NumPy and SciPy functions on traced values become their JAX namesakes."""

import importlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays import gathering
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import derived_from, mark_numpy, reference_of
from barejax.capture.calls import dispatch, registry
from barejax.capture.calls.callbacks import as_callback
from barejax.capture.python import array_items, array_methods, indexing
from barejax.capture.state.failures import check
from barejax.capture.state.restart import log_retry
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Contents,
    Dimension,
    Handle,
    Tracer,
    cast,
    default_dtype,
    holds_traced,
    is_kind,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError
from barejax.core.jax_internals import core

_RENAMED = {
    "empty": "zeros",
    "empty_like": "zeros_like",
    "asanyarray": "asarray",
    "ascontiguousarray": "asarray",
}
# On integers, these compute in NumPy's widest float and in the narrowest that JAX finds to fit.
_IN_FLOATS = frozenset(
    (
        "mean",
        "std",
        "var",
        "median",
        "average",
        "norm",
        "interp",
        "quantile",
        "percentile",
        "polyfit",
    )
)
_MAKERS = (jnp.array, jnp.asarray, jnp.copy, jnp.full, jnp.zeros_like, jnp.ones_like, jnp.full_like)
_JOINS = (jnp.concatenate, jnp.stack, jnp.hstack, jnp.vstack, jnp.dstack, jnp.column_stack)


def _namesake(callee: object) -> Callable[..., object] | None:
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    if isinstance(owner, np.ufunc):
        return getattr(_namesake(owner), name, None)
    if isinstance(callee, np.ufunc):
        module = "numpy" if getattr(np, name, None) is callee else "scipy.special"
    else:
        module = getattr(callee, "__module__", None) or "numpy"
    public = [part for part in module.split(".")[:2] if not part.startswith("_")]
    try:
        return getattr(
            importlib.import_module(".".join(["jax", *public])), _RENAMED.get(name, name), None
        )
    except ImportError:
        return None


def _no_namesake(name: str) -> CompileError:
    return unsupported(
        f"`{name}` has no counterpart in JAX, so it cannot take run-time values",
        "Write it with other array operations, or call it through `jax.pure_callback`.",
    )


def _as_numpy_types(callee: object, args: tuple[Any, ...]) -> tuple[object, ...]:
    """The arguments in the types in which NumPy computes, where JAX promotes differently."""
    if (
        getattr(callee, "__name__", "") in _IN_FLOATS
        and isinstance(args[0], Tracer)
        and is_kind(args[0], "biu")
    ):
        return cast(args[0], default_dtype(float)), *args[1:]
    if not isinstance(callee, np.ufunc) or len(args) != callee.nin:
        return args
    operands = [jnp.asarray(a) if isinstance(a, list | tuple) else traceable(a) for a in args]
    weak = {"i": int, "f": float, "c": complex}
    types = [np.asarray(a).dtype if not hasattr(a, "dtype") else a.dtype for a in operands]
    given = [
        weak.get(t.kind, t) if getattr(a, "weak_type", not hasattr(a, "dtype")) else t
        for a, t in zip(operands, types)
    ]
    try:
        resolved = callee.resolve_dtypes((*given, *[None] * callee.nout))
    except TypeError:
        return tuple(operands)
    return tuple(
        a if type(a) is int and callee is np.power else cast(a, default_dtype(t))
        for a, t in zip(operands, resolved)
    )


def call(callee: Callable[..., object], /, *args: Any, **kwargs: object) -> object:
    """Calls a function of NumPy or SciPy: itself on static values, and else its namesake."""
    name = getattr(callee, "__name__", "")
    if isinstance(callee, np.ufunc) and len(args) == callee.nin + 1:
        args, kwargs = args[:-1], {**kwargs, "out": args[-1]}
    if (out := kwargs.pop("out", None)) is not None:
        (out,) = out if isinstance(out, tuple) else (out,)
        where = kwargs.pop("where", True) if isinstance(callee, np.ufunc) else True
        _copy_to(out, call(callee, *args, **kwargs), where=where)
        return out
    if name == "at" and isinstance(getattr(callee, "__self__", None), np.ufunc):
        _ufunc_at(callee, *args)
        return None
    if not holds_traced(read_all((args, kwargs))):
        # What `empty` holds is arbitrary, and zeros need not be stored in the program.
        callee = (
            getattr(np, _RENAMED[name]) if callee is np.empty or callee is np.empty_like else callee
        )
        return array_methods.apply(name, callee, args, kwargs)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return jnp.array(traceable(read_all(args[0])), default_dtype(callee))
    function = _namesake(callee)
    if function is None:
        raise _no_namesake(name)
    result = array_methods.apply(
        name, lambda *a, **k: _leniently(function, _as_numpy_types(callee, a), k), args, kwargs
    )
    if not any(result is arg for arg in args):
        mark_numpy(result)
    return result


@registry.overload_type(np.vectorize)
def _vectorized(callee: np.vectorize, /, *args: Any, **kwargs: object) -> object:
    if kwargs or not holds_traced(read_all(args)):
        return NotImplemented
    function = as_callback(callee.pyfunc)
    mapped = jnp.vectorize(
        function, excluded=frozenset(callee.excluded), signature=callee.signature
    )
    result = mapped(*read_all(args))
    types = callee.otypes or ""
    return result.astype(default_dtype(types)) if len(types) == 1 else result


def joined(joiner: Any, parts: object) -> object:
    """`np.r_[parts]` or `np.c_[parts]`."""
    parts = read_all(parts)
    if holds_traced(parts):
        joiner = jnp.r_ if joiner is np.r_ else jnp.c_
    return joiner[parts]


def _leniently(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, Any]
) -> object:
    if kwargs.get("dtype") is not None:
        kwargs = {**kwargs, "dtype": default_dtype(kwargs["dtype"])}
    if function in (jnp.sort, jnp.argsort):
        # JAX's one algorithm is stable, so it serves for every kind.
        kwargs = {key: value for key, value in kwargs.items() if key != "kind"}
    if kwargs.get("order") == "C" and function in _MAKERS:
        kwargs = {key: value for key, value in kwargs.items() if key != "order"}
    args = tuple(list(arg) if type(arg) is deque else arg for arg in args)
    if function in _JOINS and isinstance(args[0], list | tuple):
        args = ([jnp.asarray(part) for part in args[0]], *args[1:])
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        # NumPy takes a list wherever it takes an array.
        if "requires ndarray or scalar" not in str(error) and "Dimension" not in str(error):
            raise
        log_retry(f"with arrays for lists and sizes, since {error}")
    return function(
        *(jnp.asarray(a) if isinstance(a, list | tuple | Dimension) else a for a in args), **kwargs
    )


def _changed_by_numpy(callee: Callable[..., object], target: Handle, *args: object) -> bool:
    """Runs a function that changes its first argument, if all of them are static."""
    array, values = read(target), read_all(args)
    if holds_traced((array, values)):
        return False
    callee(changed := np.array(array), *values)
    indexing.set_item(target, ..., changed)
    return True


def _ufunc_at(callee: Callable[..., object], target: Handle, index: object, *rest: object) -> None:
    if _changed_by_numpy(callee, target, index, *rest):
        return
    function, operands = _namesake(callee), read_all(rest)
    if function is None:
        raise _no_namesake(callee.__name__)

    def update(array: Contents, at: array_items.Index) -> jax.Array:
        return jnp.asarray(function(array, at, *operands, inplace=False))

    array_items.update_at(reference_of(force(target)), array_items.as_index(index), update)


@registry.overload(np.fill_diagonal)
def _fill_diagonal(a: Handle, val: Any) -> None:
    if not _changed_by_numpy(np.fill_diagonal, a, val):
        indexing.set_item(a, ..., jnp.fill_diagonal(read(a), read_all(val), inplace=False))


@registry.overload(np.copyto)
def _copy_to(dst: object, src: object, where: object = True) -> None:
    indexing.set_item(dst, ..., src if where is True else call(np.where, where, src, dst))


@registry.overload(np.fromiter)
def _from_items(items: object, dtype: object, *count: object, **options: object) -> object:
    if count or options:
        return NotImplemented
    return dispatch.call(np.array, dispatch.call(list, items), dtype=dtype)


@registry.overload(np.lib.stride_tricks.sliding_window_view)
def _sliding_windows(
    x: Handle, window_shape: Any, axis: int | Sequence[int] | None = None, **options: object
) -> object:
    if not isinstance(contents := read(x), Tracer) or options:
        return NotImplemented
    sizes = window_shape if isinstance(window_shape, tuple | list) else [window_shape]
    axes = range(x.ndim) if axis is None else np.ravel(axis) % x.ndim

    def windows(array: Contents) -> Contents:
        for size, along in zip(sizes, map(int, axes), strict=True):
            count = array.shape[along] - size + 1
            check(traceable(count) < 1, lambda: ValueError("the window is larger than the array"))
            places = jnp.arange(core.max_dim(count, 0))[:, None] + jnp.arange(size)
            array = jnp.moveaxis(gathering.taken(array, places, along), along + 1, -1)
        return array

    return derived_from(windows(contents), reference_of(x), windows)


def _refuse_unless_constant(function: Callable[..., object]) -> None:
    @registry.overload(function)
    def handler(target: object, *args: object, **kwargs: object) -> None:
        if is_traced(read(force(target))) or holds_traced(read_all((args, kwargs))):
            raise unsupported(
                f"`{function.__name__}` cannot take run-time values",
                "Assign to the array's items, as in `a[indices] = values`.",
            )
        function(array := np.array(read(target)), *read_all(args), **read_all(kwargs))
        indexing.set_item(target, ..., array)


for _function in (np.put, np.place, np.putmask, np.put_along_axis):
    _refuse_unless_constant(_function)
