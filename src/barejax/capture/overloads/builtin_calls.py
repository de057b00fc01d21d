"""Python's builtins on run-time values."""

import bisect
import collections
import copy
import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import copied
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload, overload_type
from barejax.capture.dynamic import lists
from barejax.capture.python import (
    array_methods,
    attributes,
    formatting,
    indexing,
    iteration,
    operators,
    polyfills,
    tables,
    truth,
)
from barejax.capture.state import iterators, numbers, reachability
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import Feature, has_feature
from barejax.capture.state.scopes import control, will_mutate
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.unrolling import FEW_TRIPS, MOST_UNROLLED_TRIPS, unroll_if_within
from barejax.capture.state.values import (
    Dimension,
    Maybe,
    Tracer,
    cast,
    default_dtype,
    holds_traced,
    is_array,
    is_kind,
    is_traced,
    traceable,
)

_SEARCHES = frozenset(("get", "setdefault", "pop", "index", "count", "remove", "add", "discard"))

overload(print)(formatting.print_)
overload(range)(iteration.make_range)
overload(setattr)(attributes.set_attribute)
overload(delattr)(attributes.delete_attribute)
overload(operator.getitem)(indexing.get_item)
overload(operator.setitem)(indexing.set_item)
overload(operator.not_)(truth.not_)
overload(operator.truth)(truth.truth)
overload(operator.contains)(lambda items, item: operators.compare("in", item, items))

for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    overload(getattr(operator, f"__{_name}__"))(functools.partial(operators.binary, _name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    overload(getattr(operator, _name))(functools.partial(operators.compare, _name))


def unroll_for(values: Sequence[Any], always: bool = False) -> None:
    unroll_if_within(numbers.common_loop(*values), MOST_UNROLLED_TRIPS if always else FEW_TRIPS)


def _on_run_time(builtin: Any, method: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Overloads `builtin` for a run-time first argument, and for the user's special `method`."""

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        @overload(builtin)
        def call(*args: Any, **kwargs: Any) -> Any:
            values = [read(arg) for arg in args]
            if values and (users := dispatch.users_method(values[0], method)):
                return dispatch.call(users, *args, **kwargs)
            if any(map(is_traced, values)):
                return handler(*values, **kwargs)
            return NotImplemented

        return handler

    return register


def _scalar(value: Any) -> Any:
    value = traceable(value)
    if is_array(value) and value.size != 1:
        raise TypeError("only an array of one item can be converted to a Python number")
    return value.reshape(()) if is_array(value) else value


@overload(bool)
def _to_bool(value: Any = False) -> Any:
    decided = truth.truth(value)
    return array_methods.python_number(decided) if isinstance(decided, Tracer) else decided


@_on_run_time(int, "__int__")
def to_int(value: Any) -> Any:
    if isinstance(value, Dimension):
        return value
    operators.unroll_if_narrowed(value)
    value, dtype = _scalar(value), default_dtype(int)
    if is_kind(value, "iu"):
        return array_methods.python_number(value)
    if is_kind(value, "c"):
        raise TypeError("a complex number cannot be converted to an int")
    if not is_kind(value, "b"):
        wide, limit = cast(value, default_dtype(float)), -float(np.iinfo(dtype).min)
        # These are the tests by which the conversion saturates, so LLVM drops them there.
        check(wide != wide, lambda: ValueError("cannot convert float NaN to integer"))
        too_large = (wide >= limit) | (wide <= -limit)
        check(too_large, lambda: OverflowError(f"cannot convert this float to {dtype}"))
    return numbers.as_python(cast(value, dtype, weak=True), value)


overload(operator.index)(
    lambda value: to_int(read(value)) if is_traced(read(value)) else NotImplemented
)


@_on_run_time(float, "__float__")
def _to_float(value: Any) -> Any:
    scalar = _scalar(value)
    if is_kind(scalar, "c"):
        raise TypeError("a complex number cannot be converted to a float")
    if is_kind(scalar, "f"):
        return array_methods.python_number(scalar)
    return numbers.as_python(cast(scalar, default_dtype(float), weak=True), value)


@_on_run_time(complex, "__complex__")
def _to_complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    a, b = (cast(_scalar(part), default_dtype(complex), weak=True) for part in (real, imag))
    made = jax.lax.complex(a.real - b.imag, a.imag + b.real)
    return numbers.as_python(cast(made, made.dtype, weak=True), real, imag)


@_on_run_time(abs, "__abs__")
def _absolute(value: Any) -> Any:
    return operators.unary("abs", traceable(value))


@_on_run_time(round, "__round__")
def _round(value: Any, ndigits: Any = None) -> Any:
    value = traceable(value)
    if is_array(value) or ndigits is not None:
        if is_kind(value, "iu") and ndigits is not None and ndigits < 0:
            unit = 10**-ndigits
            quotient, rest = value // unit, value % unit
            return (quotient + (2 * rest + quotient % 2 > unit)) * unit
        return round(value, ndigits)
    return to_int(value if is_kind(value, "biu") else jnp.round(value))


@_on_run_time(divmod, "__divmod__")
def _divmod(a: Any, b: Any) -> Any:
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


@_on_run_time(pow, "__pow__")
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    return (
        operators.binary("pow", base, exp)
        if mod is None
        else dispatch.call(polyfills.modular_power, base, exp, mod)
    )


@overload(len)
def _length(value: Any) -> Any:
    value = force(value)
    if isinstance(value, iteration.Indexable):
        return iteration.range_length(value)
    if method := dispatch.users_method(value, "__len__"):
        return dispatch.call(method, value)
    return value.shape[0] if is_array(value) else NotImplemented


def _python_type(value: Any) -> type | None:
    """The type that Python would have here, where JAX would have no value at all."""
    if isinstance(value, Dimension):
        return int
    if not isinstance(value, Tracer) or is_array(value) or not numbers.facts(value).is_python:
        return None
    return {"b": bool, "i": int, "c": complex}.get(value.dtype.kind, float)


@overload(isinstance)
def _is_instance(value: Any, kinds: Any) -> Any:
    if isinstance(value, Maybe) and value.absent is None:
        return truth.choose(
            value.present, lambda: _is_instance(value.value, kinds), lambda: isinstance(None, kinds)
        )
    value = force(value)
    if kind := _python_type(value):
        return issubclass(kind, kinds)
    is_numpy = is_array(value) and array_methods.is_numpy(value)
    return isinstance(value, kinds) or (is_numpy and issubclass(np.ndarray, kinds))


@overload(type)
def _type(*args: Any, **kwargs: Any) -> Any:
    return (_python_type(force(args[0])) if len(args) == 1 else None) or NotImplemented


@overload(getattr)
def _get_attribute(owner: Any, name: str, *default: Any) -> Any:
    require_constant_text(name)
    try:
        return attributes.attribute(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


@overload(object.__setattr__)
def _set_directly(owner: Any, name: str, value: Any) -> None:
    will_mutate(owner)
    object.__setattr__(owner, name, value)


def _formats(builtin: Callable[..., str]) -> None:
    @overload(builtin)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not args or kwargs or (builtin is str and len(args) > 1):
            return NotImplemented
        return "" + builtin(formatting.shown(args[0]), *args[1:])


for _builtin in (str, repr, format):
    _formats(_builtin)


@overload_type(type("".format))
def _builtin_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method.__name__ == "format" and isinstance(method.__self__, str):
        return formatting.fill(method.__self__, *args, **kwargs)
    owner, name = method.__self__, method.__name__
    if type(owner) is list and name == "sort":
        ordered = _sorted(owner, *args, **kwargs)
        will_mutate(owner)
        owner[:] = ordered
        return None
    is_search = type(owner) is tuple and name in ("index", "count") and len(args) == 1
    if is_search and holds_traced(read_all((owner, args))):
        return dispatch.call(
            polyfills.index_of if name == "index" else polyfills.count_of, owner, *args
        )
    if isinstance(owner, dict) and name == "get" and args and is_traced(read(args[0])):
        key, default = (*args, None)[:2]
        is_known = operators.compare("in", key, owner)
        return truth.choose(is_known, lambda: indexing.get_item(owner, key), lambda: default)
    if isinstance(owner, dict | set | list | tuple) and name in _SEARCHES and args:
        tables.require_constant_key(read_all(args[0]))
    return NotImplemented


def _takes_iterables(builtin: Any, first: int = 0) -> None:
    """The items of an array must be views of it, as they are now."""

    @overload(builtin)
    def call(*args: Any, **kwargs: Any) -> Any:
        last = first + 1 if builtin is enumerate else len(args)
        items = [
            iteration.iterate(arg) if first <= i < last else read(arg) for i, arg in enumerate(args)
        ]
        if first:
            items[0] = functools.partial(dispatch.call, items[0]) if items[0] else None
        result = builtin(*items, **kwargs)
        return (
            iterators.new_iterator(result)
            if isinstance(result, Iterator) and result is not args[0]
            else result
        )


for _consumer in (list, tuple, zip, enumerate, itertools.chain, map, filter):
    _takes_iterables(_consumer, first=int(_consumer in (map, filter)))


@overload(reversed)
def _reversed(sequence: Any) -> Any:
    sequence = force(sequence)
    if method := dispatch.users_method(sequence, "__reversed__"):
        return dispatch.call(method, sequence)
    if not is_array(sequence) and not isinstance(sequence, iteration.Indexable):
        return NotImplemented
    return iterators.new_iterator(iter(iteration.combine(reversed, sequence)))


@overload(functools.reduce)
def _fold(function: Any, items: Any, *start: Any) -> Any:
    return functools.reduce(
        functools.partial(dispatch.call, function), iteration.iterate(items), *start
    )


@overload(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    step = functools.partial(dispatch.call, func or operator.add)
    return iterators.new_iterator(
        itertools.accumulate(iteration.iterate(iterable), step, initial=initial)
    )


def _by_polyfill(function: Any, recipe: Any, *first: Any) -> None:
    @overload(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if control() is None and not holds_traced(read_all((args, kwargs))):
            return NotImplemented
        return dispatch.call(recipe, *first, *args, **kwargs)


_by_polyfill(bisect.bisect_left, polyfills.bisect, False)
_by_polyfill(bisect.bisect_right, polyfills.bisect, True)
_by_polyfill(bisect.insort_left, polyfills.insort, False)
_by_polyfill(bisect.insort_right, polyfills.insort, True)
for _name in ("heappush", "heappop", "heapreplace", "heappushpop", "heapify"):
    _by_polyfill(getattr(heapq, _name), getattr(polyfills, _name))


@overload(collections.deque)
def _deque(*args: Any, **kwargs: Any) -> Any:
    is_open = any(lists.has_run_time_length(force(arg)) for arg in args[:1])
    if is_open or has_feature(Feature.DEQUES):
        return dispatch.call(polyfills.Deque, *args, **kwargs)
    return NotImplemented


@overload(sorted)
def _sorted(iterable: Any, key: Any = None, reverse: Any = False) -> Any:
    items = list(iteration.iterate(iterable))
    keys = read_all([dispatch.call(key, item) for item in items] if key else items)
    if not holds_traced(keys):
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    # Reversing before and after keeps equal items in their order.
    way = -1 if reverse else 1
    items, keys = items[::way], keys[::way]
    columns = zip(*keys) if isinstance(keys[0], tuple | list) else [keys]
    order = jnp.lexsort([jnp.asarray(column) for column in columns][::-1])[::way]
    return [indexing.get_item(items, position) for position in order]


@overload(copy.deepcopy)
def _deep_copy(value: Any) -> Any:
    """An object may hold an array as it was before an assignment to its items."""
    handles = [handle for handle, _ in Heap.current().handles.values()]
    held = reachability.reachable([value], handles)
    copies = {id(handle): copied(read(handle)) for handle in handles if id(handle) in held}
    return copy.deepcopy(force(value), copies)
