"""Arithmetic and comparison: JAX's meaning holds, and Python's for numbers that only it has."""

import functools
import operator
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import (
    are_same,
    mark_numpy,
    reference_of,
)
from barejax.capture.calls import dispatch
from barejax.capture.containers import hashing
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.dynamic import list_arrays, lists, shape_constraints
from barejax.capture.join import cases
from barejax.capture.numpy import ufuncs
from barejax.capture.python import formatting, integers, polyfills, scalars, truth
from barejax.capture.state import meaning, numbers, symbols, tagging, widths
from barejax.capture.state.diagnosis import SIZE_REMEDY
from barejax.capture.state.encoding import Encoded, encoded, holds_times
from barejax.capture.state.session import unsupported
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.values import (
    ARRAYS,
    PYTHON_NUMBERS,
    SCALAR,
    UNBOUND,
    Contents,
    Dimension,
    Emulated,
    Flag,
    GrowingList,
    Maybe,
    Operand,
    Progression,
    Tracer,
    cast,
    default_dtype,
    has_own_arithmetic,
    holds_traced,
    is_array,
    is_integer,
    is_kind,
    is_numeric,
    is_traced,
    is_uncounted,
    traceable,
)
from barejax.core.jax_internals import Equation

_LOGIC = ("and", "or", "xor", "invert")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}

UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}

_flags: weakref.WeakValueDictionary[int, Tracer] = weakref.WeakValueDictionary()


def native(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")


def _is_bool(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, ARRAYS) and is_kind(value, "b"))


def _users_operator(name: str, mirrored: str, left: object, right: object) -> object:
    if is_traced(left) or is_traced(right):
        left, right = (encoded(x) if holds_times(x) else x for x in (left, right))
    if method := dispatch.users_method(left, f"__{name}__"):
        result = dispatch.call(method, left, right)
        if result is not NotImplemented:
            return result
    defers = is_numeric(left) or method or isinstance(right, Encoded | Emulated)
    if defers and (method := dispatch.users_method(right, f"__{mirrored}__")):
        result = dispatch.call(method, right, left)
        if result is not NotImplemented or not isinstance(right, Emulated):
            return result
    for container in (x for x in (left, right) if isinstance(x, Emulated)):
        return name == "ne" if name in ("eq", "ne") else container._refuse()
    return NotImplemented


def _in_dialect(name: str, *operands: object) -> object:
    dialect = meaning.dialect()
    return dialect.operate(name, *operands) if dialect else NotImplemented


def binary(name: str, left: object, right: object) -> Any:
    return _as_logic(_binary, name, left, right) if name in _LOGIC else _binary(name, left, right)


def _as_logic(apply: Callable[..., object], *operands: object) -> object:
    """Its frame marks the equations, since other operators also become bitwise ones."""
    return apply(*operands)


def is_logic_operator(equation: Equation) -> bool:
    """Whether converted code made it for a `&`, `|`, `^` or `~`."""
    traceback = equation.source_info.traceback
    return traceback is not None and _as_logic.__code__ in traceback.raw_frames()[0]


def _binary(name: str, left: object, right: object) -> Any:
    if (result := _in_dialect(name, left, right)) is not NotImplemented:
        return result
    if type(left) in PYTHON_NUMBERS and type(right) in PYTHON_NUMBERS:
        return scalars.of_constants(name, left, right)
    if cases.has_choice(left, right):
        return cases.by_case(binary, name, left, right)
    if name != "matmul" and (result := _on_number_or_array(name, left, right)) is not None:
        return result
    left, right = as_listed(left), as_listed(right)
    if name == "mod" and isinstance(left, str):
        return formatting.percent(left, right)
    if (result := _users_operator(name, f"r{name}", left, right)) is not NotImplemented:
        return result
    if (result := lists.operate(name, left, right)) is not NotImplemented:
        return result
    if name == "mul" and any(
        is_traced(b) and is_integer(b) and isinstance(a, list | tuple | str)
        for a, b in ((left, right), (right, left))
    ):
        raise unsupported("the length of this sequence depends on a run-time value", SIZE_REMEDY)
    left, right = _beside(left, right), _beside(right, left)
    if not _needs_jax(left, right):
        return native(name)(left, right)
    union = tagging.of_operator(name, left, right)
    if _are_pythons(left, right):
        return tagging.noted(scalars.binary(name, left, right), union)
    if is_array(left) or is_array(right):
        return _on_arrays(name, left, right)
    return tagging.noted(_on_scalars(name, left, right), union)


def as_listed(value: object) -> object:
    """`read`, for an operand that is not changed. A list in a pool gives a copy."""
    value = read(value)
    return read(dispatch.call(value.copy)) if isinstance(value, PooledList) else value


def _needs_jax(left: object, right: object) -> bool:
    return (is_traced(left) or is_traced(right)) and is_numeric(left) and is_numeric(right)


def _are_pythons(*operands: object) -> bool:
    return all(not is_array(x) and numbers.facts(x).is_python for x in operands)


def _compute(name: str, *operands: Any) -> Any:
    """An operator of NumPy's if all operands are its own or Python's, and else one of JAX's."""
    if all(map(widths.is_exact, operands)):
        return widths.by_numpy(functools.partial(_by_numpy, name), *operands)
    if len(operands) == 1:
        return native(name)(*operands)
    left, right = operands
    is_cut = any(numbers.facts(x).exact and numbers.facts(x).is_python for x in operands)
    if is_cut and name in scalars.COMPARISONS and is_integer(left) and is_integer(right):
        return integers.compare(name, left, right)
    if name == "pow" and (result := integers.counted_power(left, right)) is not None:
        return result
    left, right = integers.for_jax(name, left, right), integers.for_jax(name, right, left)
    result = integers.by_constant(name, left, right)
    return shape_constraints.call(native(name), left, right) if result is None else result


def _by_numpy(name: str, *operands: Any) -> jax.Array:
    result = integers.by_constant(name, *operands) if len(operands) == 2 else None
    return ufuncs.call(UFUNCS[name], *operands) if result is None else result


def _on_arrays(name: str, left: object, right: object) -> Contents:
    for odd in filter(has_own_arithmetic, (left, right)) if meaning.is_numpy() else ():
        raise unsupported(
            f"compiled code does not have the operators of a {type(odd).__name__}",
            "Convert it with `np.asarray`.",
        )
    result = _compute(name, left, right)
    is_operand = id(result) in (id(left), id(right))
    return _descended(fresh(result) if is_operand else result, left, right)


def _descended(result: Contents, *operands: object) -> Contents:
    """Arithmetic on NumPy's arrays gives another, which `+=` changes in place."""
    arrays = [x for x in operands if is_array(x) and isinstance(x, jax.Array)]
    if widths.has_twin(result) or (arrays and all(reference_of(x).is_numpy for x in arrays)):
        mark_numpy(result)
    return result


def _beside(value: object, other: object) -> object:
    """Next to an array, a list is an array."""
    if isinstance(value, GrowingList) and isinstance(other, ARRAYS):
        return list_arrays.as_array(value)
    if not isinstance(value, list | tuple) or not isinstance(other, ARRAYS):
        return value
    value = read_all(value)
    if not holds_traced(value):
        return np.asarray(value) if is_traced(other) else value
    return dispatch.call(np.array, value) if meaning.is_numpy() else jnp.asarray(value)


def _on_number_or_array(name: str, left: object, right: object) -> object:
    """For a value that is a number on some paths and an array on others."""
    maybe = next((x for x in (left, right) if isinstance(x, Maybe) and x.absent is SCALAR), None)
    if maybe is None:
        return None
    other = right if maybe is left else left

    def operate(value: object) -> object:
        return binary(name, *((value, other) if maybe is left else (other, value)))

    shape = getattr(other, "shape", ()) if is_numeric(other) else None
    if shape == ():
        return replace(maybe, value=operate(maybe.value), number=operate(maybe.number))
    if shape == maybe.value.shape and not symbols.is_data_sized(maybe.value):
        return operate(maybe.value)  # Broadcasting hides the difference.
    return truth.choose(maybe.present, lambda: operate(maybe.value), lambda: operate(maybe.number))


def _on_scalars(name: str, left: Any, right: Any) -> Operand:
    a, b = left, right
    if not all(map(widths.is_exact, (left, right))):
        # These are weakly typed arguments, of which Python's answer is wanted where JAX has none.
        are_integers = is_integer(left) and is_integer(right)
        if _is_bool(a) and _is_bool(b) and name == "sub":
            a = cast(a, default_dtype(int), weak=True)
        if are_integers and name == "pow" and integers.is_fraction(left, right):
            a = cast(a, default_dtype(float), weak=True)
        elif are_integers and name == "pow" and is_traced(right) and integers.is_number(right):
            integers.check_exponent(left, right)
    result = _compute(name, a, b)
    if result is not left and result is not right:
        numbers.derive(name, result, left, right)
    return result


def unary(name: str, operand: object) -> Any:
    if (result := _in_dialect(name, operand)) is not NotImplemented:
        return result
    if cases.has_choice(operand):
        return cases.by_case(unary, name, operand)
    value = read(operand)
    if method := dispatch.users_method(value, f"__{name}__"):
        return dispatch.call(method, value)
    if not is_traced(value):
        return native(name)(value)
    union = tagging.of_operator(name, value)
    return tagging.noted(
        _as_logic(_traced_unary, name, value) if name in _LOGIC else _traced_unary(name, value),
        union,
    )


def _traced_unary(name: str, value: Tracer | Dimension) -> Operand:
    if _are_pythons(value):
        return scalars.unary(name, value)
    assert isinstance(value, Tracer)
    if (
        name == "neg"
        and not value.shape
        and is_kind(value, "i" if widths.is_exact(value) else "bi")
    ):
        return _on_scalars("sub", 0, value)
    result = _compute(name, value)
    return _descended(fresh(result) if result is value else result, value)


def collected(items: object) -> object:
    """For a list that takes all of `items`: Python could not count out a traced number of them."""
    return dispatch.call(list, items) if is_uncounted(items) else items


def compare(name: str, left: Any, right: Any) -> Any:
    if cases.has_choice(left, right):
        return cases.by_case(compare, name, left, right)
    if name in ("is", "in"):
        return _is(left, right) if name == "is" else _contains(right, left)
    if name in ("is_not", "not_in"):
        return truth.not_(compare(name[:2] if name == "is_not" else "in", left, right))
    if (result := _in_dialect(name, left, right)) is not NotImplemented:
        return result
    if type(left) in PYTHON_NUMBERS and type(right) in PYTHON_NUMBERS:
        return native(name)(left, right)
    if name in ("eq", "ne") and (left is None or right is None) and not is_array(left):
        return compare("is" if name == "eq" else "is_not", left, right)
    for maybe, other in ((left, right), (right, left)) if name in ("eq", "ne") else ():
        if isinstance(maybe, Maybe) and maybe.absent is None and not is_array(other):
            arms = (functools.partial(compare, name, x, other) for x in (maybe.value, None))
            return truth.choose(maybe.present, next(arms), next(arms))
    left, right = as_listed(left), as_listed(right)
    require_constant_text(*(x for x in (left, right) if isinstance(x, str)))
    if (result := _users_operator(name, _MIRRORED[name], left, right)) is not NotImplemented:
        return result
    if GrowingList in (type(left), type(right)) and {type(left), type(right)} <= {
        list,
        GrowingList,
    }:
        return dispatch.call(polyfills.compare_lists, native(name), left, right)
    are_sequences = any(
        isinstance(left, kind) and isinstance(right, kind) for kind in (tuple, list)
    )
    if are_sequences and holds_traced(read_all((left, right))):
        return _compare_sequences(name, left, right)
    left, right = _beside(left, right), _beside(right, left)
    if not _needs_jax(left, right):
        return native(name)(left, right)
    if (
        not isinstance(left, ARRAYS)
        and not isinstance(right, ARRAYS)
        and is_integer(left)
        and is_integer(right)
    ):
        difference = left - right
        if not isinstance(difference, Dimension):
            return native(name)(difference, 0)
    tagging.of_operator(name, left, right)
    if _are_pythons(left, right):
        return scalars.binary(name, left, right)
    result = _compute(name, left, right)
    if not is_array(result):
        numbers.derive(name, result, left, right)
        if all(map(integers.is_number, (left, right))):
            note_flag(result)
    return result


def note_flag(value: object) -> None:
    """A bool that plain Python has as its own. Its arithmetic is JAX's, but it may be `True`."""
    if isinstance(value, Tracer) and _is_bool(value):
        _flags[id(value)] = value


def _compare_sequences(name: str, left: Sequence[object], right: Sequence[object]) -> object:
    if not left or not right or (name in ("eq", "ne") and len(left) != len(right)):
        return native(name)(len(left), len(right))
    return truth.choose(
        left[0] is right[0] or compare("eq", left[0], right[0]),
        lambda: _compare_sequences(name, left[1:], right[1:]),
        lambda: name == "ne" if name in ("eq", "ne") else compare(name, left[0], right[0]),
    )


def _is(left: object, right: object) -> object:
    if left is None or isinstance(left, bool):
        left, right = right, left
    if (
        isinstance(left, Maybe)
        and left.absent is UNBOUND
        and isinstance(left.value, Maybe | type(None))
    ):
        force(Maybe(0, left.present, UNBOUND, left.label))
        left = left.value
    if right is None and isinstance(left, Maybe) and left.absent is not UNBOUND:
        return truth.not_(left.present) if left.absent is None else False
    left, right = (x.value if isinstance(x, GrowingList) else x for x in map(force, (left, right)))
    if isinstance(right, bool) and isinstance(left, Tracer) and _is_bool(left) and not left.shape:
        if numbers.facts(left).is_python or id(left) in _flags:
            return left if right else truth.not_(left)
        return False
    if isinstance(left, PooledList) and isinstance(right, PooledList):
        return left.pool is right.pool and compare("eq", left.parts, right.parts)
    if is_array(left) and is_array(right):
        return numbers.as_python(are_same(reference_of(left), reference_of(right)))
    return left is right


def _contains(container: Any, item: object) -> object:
    container, item = read(container), read(item)
    require_constant_text(item)
    if container is os.environ:
        return dispatch.call(container.__contains__, item)
    container = encoded(container) if holds_traced(item) else container
    if method := dispatch.users_method(container, "__contains__"):
        return truth.truth(dispatch.call(method, container, item))
    if isinstance(container, ARRAYS) and (is_traced(container) or is_traced(item)):
        if widths.is_exact(container) and widths.is_exact(item):
            return dispatch.call(bool, dispatch.call(np.any, compare("eq", container, item)))
        return numbers.as_python(jnp.any(jnp.asarray(container) == traceable(item)))
    if isinstance(container, Encoded):
        return truth.truth(dispatch.call(np.any, compare("eq", container, item)))
    if isinstance(container, range) and is_traced(item):
        container = Progression(container.start, container.step, len(container))
    if isinstance(container, Progression):
        start, step, length = container.start, container.step, container.length
        return dispatch.call(polyfills.in_range, item, start, step, length)
    if isinstance(container, GrowingList) or is_uncounted(container):
        return dispatch.call(polyfills.contains, container, item)
    is_listed = isinstance(container, list | tuple) and holds_traced(read_all(container))
    if not is_listed and not holds_traced(item):
        return item in container
    is_keyed = isinstance(container, dict | set | frozenset)
    if is_keyed and (entry := hashing.entry_among(container, read_all(item))) is not None:
        return compare("ge", entry, 0)
    found: Flag = False
    for candidate in container:
        equal = candidate is item or truth.truth(compare("eq", item, candidate))
        found = binary("or", found, equal)
    return found


def chain(
    names: Sequence[str],
    left: object,
    following: Callable[[], object],
    *others: Callable[[], object],
) -> object:
    right = following()
    outcome = compare(names[0], left, right)
    return truth.and_(outcome, lambda: chain(names[1:], right, *others)) if others else outcome
