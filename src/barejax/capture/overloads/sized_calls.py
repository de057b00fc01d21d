"""Calls of JAX and NumPy with sizes from the data among their arguments.

JAX has the first try, so whatever it can trace keeps its meaning.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read, read_all
from barejax.capture.arrays.references import mark_numpy
from barejax.capture.calls import dispatch, registry
from barejax.capture.calls.replacements import replacement_for
from barejax.capture.dynamic import lists, shape_constraints, subscripts
from barejax.capture.overloads import jax_calls
from barejax.capture.python import array_methods
from barejax.capture.python.polyfills import Deque
from barejax.capture.state import symbols
from barejax.capture.state.owners import Heap
from barejax.capture.state.values import (
    Tracer,
    holds_traced,
    is_array,
    is_integer,
    is_kind,
    traceable,
)

_SIZE_PARAMETERS = frozenset(
    "shape new_shape size n N M num reps pad_width length total_repeat_length "  # noqa: SIM905
    "num_classes num_segments".split()
)
# JAX traces these on a size that may be 0, but their derivatives or our algorithms need items.
_NEED_ITEMS = frozenset(("sort", "cumprod", "cummax", "cummin", "cumlogsumexp", "prod", "cov"))
_NEED_ITEMS_IN = ("linalg", "fft")
_METHODS_AS_FUNCTIONS = frozenset(("nonzero", "repeat", "ravel", "flatten", "reshape", "compress"))

Run = Callable[..., Any]


@registry.around_package("jax", "jaxlib", "numpy", "scipy")
def _call(proceed: Run, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    run, name = functools.partial(proceed, callee), getattr(callee, "__name__", "")
    if type(getattr(callee, "__self__", None)).__name__ == "_IndexUpdateRef":
        return _call_at(callee, run, args, kwargs)
    if jax_calls.jits_users_code(callee):
        return _call_jitted(callee, run, args, kwargs)
    if "out" in kwargs or (isinstance(callee, np.ufunc) and len(args) > callee.nin):
        return run(*args, **kwargs)
    function = _in_jax(callee)
    args = tuple(dispatch.call(list, arg) if type(arg) is Deque else arg for arg in args)
    if Heap.current().has_growing_lists and _is_numpys(callee):
        run, args, kwargs = lists.as_arrays(function, run, args, kwargs)
    if _needs_items(callee) and any(map(symbols.is_data_sized, args)):
        instead = functools.partial(shape_constraints.call_apart_from_empty, run)
    else:
        try:
            return run(*args, **kwargs)
        except Exception as error:
            if not shape_constraints.is_jax_refusal(error) or not holds_traced(
                read_all((args, kwargs))
            ):
                raise
            instead = functools.partial(_call_otherwise, function, run, error)
    result = array_methods.apply(name, instead, args, kwargs)
    if function is not callee:
        mark_numpy(result)
    return result


@registry.around_package("equinox")
def _call_equinox(proceed: Run, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    run = functools.partial(proceed, callee)
    is_jitted = jax_calls.jits_users_code(callee)
    return _call_jitted(callee, run, args, kwargs) if is_jitted else run(*args, **kwargs)


def _in_jax(callee: Any) -> Any:
    name = getattr(callee, "__name__", "")
    return getattr(jnp, name, callee) if vars(np).get(name) is callee else callee


def _is_numpys(callee: Any) -> bool:
    module = getattr(callee, "__module__", None) or ""
    return "numpy" in module or "scipy" in module or isinstance(callee, np.ufunc | jnp.ufunc)


def _needs_items(callee: Any) -> bool:
    module, name = getattr(callee, "__module__", None) or "", getattr(callee, "__name__", "")
    return name in _NEED_ITEMS or (module.endswith(_NEED_ITEMS_IN) and "norm" not in name)


def _call_otherwise(function: Any, run: Run, refusal: Exception, /, *args: Any, **kw: Any) -> Any:
    replacement = replacement_for(function)
    if replacement and _takes(replacement, args, kw):
        result = replacement(*args, **kw)
        if result is not NotImplemented:
            return result
    if sized := _with_sizes(function, args, kw):
        try:
            return shape_constraints.call(run, *sized[0], **sized[1])
        except Exception as error:
            raise (refusal if shape_constraints.is_jax_refusal(error) else error) from None
    if repaired := shape_constraints.repair(run, args, kw):
        return repaired()
    raise refusal


def _takes(function: Any, args: Any, kwargs: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(inspect.signature(function).bind(*args, **kwargs))
    return False


def _with_sizes(function: Any, args: Any, kwargs: Any) -> Any:
    """The arguments, with symbolic sizes for the run-time integers that are meant as sizes."""
    is_changed = False

    def as_size(value: Any) -> Any:
        nonlocal is_changed
        if isinstance(value, list | tuple):
            return tuple(map(as_size, value))
        if isinstance(value, Tracer) and is_array(value) and is_kind(value, "iu"):
            return as_size(list(value)) if isinstance(value.shape[0], int) else value
        is_doubtful = symbols.is_from_data(value) and not symbols.is_sure(lambda: value >= 0)
        if is_doubtful or (isinstance(value, Tracer) and is_integer(value)):
            is_changed = True
            return symbols.size_of(value)
        return value

    def converted(name: str, value: Any) -> Any:
        return as_size(value) if name in _SIZE_PARAMETERS else value

    if not _takes(function, args, kwargs):
        return None
    names = [*inspect.signature(function).parameters, *[""] * len(args)]
    sized = list(map(converted, names, args)), {k: converted(k, v) for k, v in kwargs.items()}
    return sized if is_changed else None


def _call_jitted(callee: Any, run: Run, args: Any, kwargs: Any) -> Any:
    """A function that makes a size from the data is inlined, so that each call has its own."""
    inner = jax_calls.jitted_function(callee)
    try:
        with symbols.inside_jit():
            return array_methods.apply(getattr(callee, "__name__", ""), callee, args, kwargs)
    except symbols.SizeInJit:
        pass
    except Exception:
        is_converted = dispatch.unwrapped(inner) is not inner
        if not is_converted:
            return run(*args, **kwargs)
        raise
    return dispatch.call(inner, *args, **kwargs)


@registry.overload_type(array_methods.Method)
def _call_method(method: array_methods.Method, /, *args: Any, **kwargs: Any) -> Any:
    array, name = method.array, method.name
    if name == "tolist" and lists.has_run_time_length(read(array)) and array.ndim == 1:
        return lists.as_list(array)
    if name in _NEED_ITEMS - {"sort"} and symbols.is_data_sized(array):
        return dispatch.call(getattr(jnp, name), array, *args, **kwargs)
    try:
        return method(*args, **kwargs)
    except Exception as error:
        if not shape_constraints.is_jax_refusal(error) or not holds_traced(read_all((array, args))):
            raise
        refusal = error
    if name == "reshape":
        return dispatch.call(jnp.reshape, array, args[0] if len(args) == 1 else args, **kwargs)
    if name in _METHODS_AS_FUNCTIONS:
        operands = (*args[:1], array, *args[1:]) if name == "compress" else (array, *args)
        result = dispatch.call(getattr(jnp, name, jnp.ravel), *operands, **kwargs)
        return dispatch.call(jnp.copy, result) if name == "flatten" else result

    def run(value: Any, *rest: Any, **options: Any) -> Any:
        return array_methods.attribute(value, name)(*rest, **options)

    instead = functools.partial(_call_otherwise, None, run, refusal)
    return array_methods.apply(name, instead, (array, *args), kwargs)


def _call_at(method: Any, run: Run, args: Any, kwargs: Any) -> Any:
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

    def update(*operands: Any, **options: Any) -> Any:
        def apply(items: Any, shape: Any) -> Any:
            fitted = [symbols.agreeing(x, shape) if is_array(x) else traceable(x) for x in operands]
            return getattr(items, name)(*fitted, **options)

        if name != "get":
            return subscripts.updated(array, index, apply, is_checked=False)
        if options:
            return shape_constraints.call(lambda x, at: x.at[at].get(**options), array, index)
        return subscripts.read(array, index, False)

    return array_methods.apply(name, update, args, kwargs)


def _has_open_slice(index: Any) -> bool:
    bounds = [b for p in index if isinstance(p, slice) for b in (p.start, p.stop, p.step)]
    return any(isinstance(bound, Tracer) or symbols.is_from_data(bound) for bound in bounds)
