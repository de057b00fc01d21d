"""The overloads of JAX, NumPy and SciPy, which add sizes from the data to what they can do.

NumPy's functions take those by themselves. Of JAX's, JAX has the first try, so whatever it can
trace keeps its meaning. If it refuses, we try our own version of the function, then symbolic sizes
for traced ones, then checked casts of the arguments.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch, registry
from barejax.capture.dynamic import list_arrays, lists, shape_constraints, subscripts
from barejax.capture.join.structures import is_pooled
from barejax.capture.overloads import jax_calls, numpy_calls, numpy_methods, shaping
from barejax.capture.python import array_methods, operators, polyfills
from barejax.capture.state import symbols
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import log_retry
from barejax.capture.state.values import (
    Emulated,
    GrowingList,
    Integer,
    Operand,
    Progression,
    Tracer,
    holds_traced,
    is_contents,
    is_integer,
    is_kind,
    is_traced_array,
    traceable,
)
from barejax.core.jax_internals import Dim

_SIZE_PARAMETERS = frozenset(
    "shape new_shape size n N M num reps pad_width length total_repeat_length "  # noqa: SIM905
    "num_classes num_segments".split()
)
# JAX traces these on a size that may be 0, but their derivatives or our algorithms need items.
_NEED_ITEMS = frozenset(("sort", "cumprod", "cummax", "cummin", "cumlogsumexp", "prod", "cov"))
_NEED_ITEMS_IN = ("linalg", "fft")
_METHODS_AS_FUNCTIONS = frozenset(("nonzero", "repeat", "ravel", "flatten", "reshape", "compress"))

# A fallback declines a call by its signature, or by returning `NotImplemented`.
_FALLBACKS = {id(key): ours for key, ours in shaping.FALLBACKS.items()}


@registry.overload_package("numpy", "scipy")
def _call_numpy(callee: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    run: Callable[..., object] = functools.partial(numpy_calls.call, callee)
    args = tuple(map(_as_sequence, args))
    if Heap.current().has_growing_lists:
        name = getattr(callee, "__name__", "")
        function = getattr(jnp, name, None) if vars(np).get(name) is callee else None
        if _joins_unlike_arrays(function, args):
            return dispatch.call(polyfills.joined_in_turn, callee, *args, **kwargs)
        run, args, kwargs = list_arrays.as_arrays(function, run, args, kwargs)
    return run(*args, **kwargs)


def _as_sequence(value: object) -> object:
    """A list or an array for what stands for a container or a range."""
    if isinstance(value, Progression):
        stop = operators.binary(
            "add", value.start, operators.binary("mul", value.length, value.step)
        )
        return numpy_calls.call(np.arange, value.start, stop, value.step)
    return _as_list(value)


def _as_list(value: object) -> object:
    is_sequence = isinstance(value, Emulated) and issubclass(value.emulates, Sequence)
    return dispatch.call(list, value) if is_sequence else value


def _joins_unlike_arrays(function: object, args: Sequence[object]) -> bool:
    items = force(args[0]) if args and function is not jnp.stack else None
    is_listed = isinstance(items, GrowingList) and list_arrays.is_join(function)
    return is_listed and is_pooled(lists.rows_of(items).layout)  # type: ignore[arg-type]


@registry.overload_package("jax", "jaxlib")
def _call(callee: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    run: Callable[..., object] = functools.partial(jax_calls.call, callee)
    name = getattr(callee, "__name__", "")
    if type(getattr(callee, "__self__", None)).__name__ == "_IndexUpdateRef":
        return _call_at(callee, run, args, kwargs)
    if jax_calls.jits_users_code(callee):
        return run(*args, **kwargs)
    args = tuple(map(_as_list, args))
    if _joins_unlike_arrays(callee, args):
        return dispatch.call(polyfills.joined_in_turn, callee, *args, **kwargs)
    if Heap.current().has_growing_lists and _is_numpys(callee):
        run, args, kwargs = list_arrays.as_arrays(callee, run, args, kwargs)
    if _needs_items(callee) and any(map(symbols.is_data_sized, args)):
        instead = functools.partial(shape_constraints.call_apart_from_empty, run)
    else:
        try:
            return run(*args, **kwargs)
        except Exception as error:
            if not _is_refused(error, args, kwargs):
                raise
            log_retry(f"`{name}` with sizes from the data, since {error}")
            instead = functools.partial(_call_otherwise, callee, run, error)
    return array_methods.apply(name, instead, args, kwargs)


def _is_refused(error: Exception, *arguments: object) -> bool:
    return shape_constraints.is_jax_refusal(error) and holds_traced(read_all(arguments))


def _is_numpys(callee: object) -> bool:
    module = getattr(callee, "__module__", None) or ""
    return "numpy" in module or "scipy" in module or isinstance(callee, jnp.ufunc)


def _needs_items(callee: object) -> bool:
    module, name = getattr(callee, "__module__", None) or "", getattr(callee, "__name__", "")
    return name in _NEED_ITEMS or (module.endswith(_NEED_ITEMS_IN) and "norm" not in name)


def _call_otherwise(
    function: Callable[..., object] | None,
    run: Callable[..., object],
    refusal: Exception,
    /,
    *args: object,
    **kw: object,
) -> object:
    fallback = _FALLBACKS.get(id(function))
    if fallback and _takes(fallback, args, kw):
        result = fallback(*args, **kw)
        if result is not NotImplemented:
            return result
    if function is not None and (sized := _with_sizes(function, args, kw)):
        try:
            return shape_constraints.call(run, *sized[0], **sized[1])
        except Exception as error:
            raise (refusal if shape_constraints.is_jax_refusal(error) else error) from None
    if repaired := shape_constraints.repair(run, args, kw):
        return repaired()
    raise refusal


def _takes(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(inspect.signature(function).bind(*args, **kwargs))
    return False


def _may_be_negative(size: Integer) -> bool:
    return symbols.is_from_data(size) and not symbols.is_sure(lambda: size >= 0)


def _with_sizes(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[tuple[object, ...], dict[str, object]] | None:
    """The arguments, with symbolic sizes for the traced integers that are meant as sizes."""
    is_changed = False

    def as_size(value: object) -> object:
        nonlocal is_changed
        if isinstance(value, list | tuple):
            return tuple(map(as_size, value))
        if is_traced_array(value) and is_kind(value, "iu"):
            return as_size(list(value)) if isinstance(value.shape[0], int) else value
        if not is_integer(value):
            return value
        if isinstance(value, Tracer) or _may_be_negative(value):
            is_changed = True
            return symbols.size_of(value)
        return value

    def converted(name: str, value: object) -> object:
        return as_size(value) if name in _SIZE_PARAMETERS else value

    if not _takes(function, args, kwargs):
        return None
    names = [*inspect.signature(function).parameters, *[""] * len(args)]
    sized = tuple(map(converted, names, args)), {k: converted(k, v) for k, v in kwargs.items()}
    return sized if is_changed else None


@registry.overload_type(array_methods.Method)
def _call_method(method: array_methods.Method, /, *args: object, **kwargs: object) -> object:
    array, name = method.array, method.name
    if name == "tolist" and lists.has_run_time_length(read(array)) and array.ndim == 1:
        return lists.as_list(array)
    if method.is_numpys:
        if Heap.current().has_growing_lists:
            _, args, kwargs = list_arrays.as_arrays(None, method, args, kwargs)
        return numpy_methods.call(array, name, *args, **kwargs)
    if name in _NEED_ITEMS - {"sort"} and symbols.is_data_sized(array):
        return _call(getattr(jnp, name), array, *args, **kwargs)
    try:
        return method(*args, **kwargs)
    except Exception as error:
        if not _is_refused(error, array, args):
            raise
        log_retry(f"`.{name}` with sizes from the data, since {error}")
        refusal = error
    if name == "reshape":
        return _call(jnp.reshape, array, args[0] if len(args) == 1 else args, **kwargs)
    if name in _METHODS_AS_FUNCTIONS:
        operands = (*args[:1], array, *args[1:]) if name == "compress" else (array, *args)
        result = _call(getattr(jnp, name, jnp.ravel), *operands, **kwargs)
        return _call(jnp.copy, result) if name == "flatten" else result

    def run(value: object, *rest: object, **options: object) -> object:
        return array_methods.attribute(value, name)(*rest, **options)

    instead = functools.partial(_call_otherwise, None, run, refusal)
    return array_methods.apply(name, instead, (array, *args), kwargs)


def _call_at(
    method: Any, run: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """`x.at[index].set(...)` and its kin."""
    array, index, name = method.__self__.array, method.__self__.index, method.__name__
    index = index if isinstance(index, tuple) else (index,)
    try:
        return run(*args, **kwargs)
    except Exception as error:
        is_sized = any(map(symbols.is_data_sized, (array, *args)))
        is_open = is_sized or subscripts.is_needed(array.shape, index) or _has_open_slice(index)
        if not is_open or not shape_constraints.is_jax_refusal(error):
            raise
        log_retry(f"`.at[...].{name}` in stages, since {error}")

    def update(*operands: Operand, **options: object) -> object:
        def apply(items: object, shape: Sequence[Dim]) -> jax.Array:
            fitted = [
                symbols.agreeing(x, shape) if is_contents(x) else traceable(x) for x in operands
            ]
            return getattr(items, name)(*fitted, **options)

        if name != "get":
            return subscripts.updated(array, index, apply, is_checked=False)
        if options:
            return shape_constraints.call(lambda x, at: x.at[at].get(**options), array, index)
        return subscripts.read(array, index, False)

    return array_methods.apply(name, update, args, kwargs)


def _has_open_slice(index: Sequence[object]) -> bool:
    bounds = [b for p in index if isinstance(p, slice) for b in (p.start, p.stop, p.step)]
    return any(isinstance(bound, Tracer) or symbols.is_from_data(bound) for bound in bounds)
