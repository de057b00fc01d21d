"""Calls an entry of the table: prepares the arguments by their roles, and types the result."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force
from barejax.capture.dynamic import shape_constraints
from barejax.capture.numpy import float_errors, operands, rehearsal, signatures, sized
from barejax.capture.numpy.rehearsal import Arguments, Rehearsal
from barejax.capture.numpy.table import Entry, Identity, Role, no_parameter
from barejax.capture.state import diagnosis, numbers, symbols
from barejax.capture.state.failures import is_programs, raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Tracer,
    cast,
    holds_traced,
    is_array,
    is_integer,
    is_kind,
    is_traced,
)
from barejax.core.errors import CompileError, Error

# Unless the entry takes one of these, the rehearsal or the result's identity accounts for it, or
# it changes only the way to the same result.
ACCOUNTED_FOR = frozenset(
    "casting copy device dtype kind like optimize order out stable subok workers".split()  # noqa: SIM905
)
# These let the library reuse an operand's memory, which a rehearsal would take for a view of it.
_PERMISSIONS = frozenset(("overwrite_a", "overwrite_b", "overwrite_input", "overwrite_x"))
# An entry's function may also take the type of the result, and NumPy's result for the stand-ins.
FROM_REHEARSAL = frozenset(("result", "rehearsed"))
_OF_ARRAYS = (
    *(Role.ARRAY, Role.PROMOTED, Role.INEXACT, Role.COMMON, Role.INDICES),
    *(Role.OPERAND, Role.BOUND),
)
_WITHOUT_TYPES = (Identity.SUBSCRIPT, Identity.CONSTANT, Identity.UPDATE)


def evaluate(entry: Entry, arguments: Arguments) -> tuple[Any, Rehearsal]:
    """The result for arguments that have been read, and NumPy's for their stand-ins."""
    arguments = {n: _prepared(entry, n, x) for n, x in arguments.items() if n not in _PERMISSIONS}
    trial = _rehearse(entry, arguments) if entry.is_rehearsed else Rehearsal()
    if arguments.pop("out", None) is not None:
        trial = _rehearse(entry, arguments)
    if entry.is_arithmetic:
        float_errors.refuse(entry.label)
    if trial.failure is not None and not entry.checks_itself:
        raise _impossible(entry, trial.failure)
    is_apart = entry.needs_items and any(map(symbols.is_data_sized, arguments.values()))
    call = shape_constraints.call_apart_from_empty if is_apart else shape_constraints.call
    try:
        # Small sizes may get branches of their own, whose results need not join.
        return mapped(force, call(functools.partial(_run, entry, trial), **arguments)), trial
    except Exception as error:
        # NumPy has taken the stand-ins, so this is no exception of the program's.
        if isinstance(error, Error) or is_programs(error) or not diagnosis.comes_from_user(error):
            raise
        raise _impossible(entry, error) from None


def _impossible(entry: Entry, error: Exception) -> CompileError:
    return unsupported(
        f"`{entry.label}` cannot be compiled for these arguments: {error}",
        "Check their shapes, or give them fixed sizes.",
    )


def run_numpy(function: Callable[..., object], arguments: Arguments) -> object:
    args, kwargs = signatures.spread(function, arguments)
    return function(*args, **kwargs)


def _each(entry: Entry, name: str, value: Any, change: Callable[[Any], object]) -> object:
    """`change` of the argument, or of each of those in a `*args`."""
    if name in signatures.variadic(entry.original):
        return tuple(map(change, value))
    return None if value is None else change(value)


def _prepared(entry: Entry, name: str, value: Any) -> object:
    """The argument with arrays for lists and symbols for sizes, as NumPy can be shown it."""
    role = entry.roles.get(name)
    if signatures.is_default(entry.original, name, value):
        return value
    if role is None and name not in ACCOUNTED_FOR:
        raise no_parameter(entry.label, name)
    if role in _OF_ARRAYS:
        is_empty_list = role is Role.INDICES and isinstance(value, list | tuple) and not value
        return np.zeros(0, int) if is_empty_list else _each(entry, name, value, operands.gathered)
    if role is Role.ARRAYS:
        return value if is_array(value) else _sequence_of(value)
    if role is Role.SIZES:
        return as_sizes(value)
    if role is not Role.RAW and name not in ("out", "like") and holds_traced(value):
        raise unsupported(
            f"the argument `{name}` of `{entry.label}` must be a constant, "
            "and is known only at run time",
            "Make it a constant or a static argument.",
        )
    return value


def _sequence_of(arrays: object) -> object:
    if not isinstance(arrays, operands.SEQUENCES):
        raise raised(TypeError("the arrays must be passed as a sequence, such as a list or tuple"))
    return tuple(map(operands.gathered, arrays))


def as_sizes(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(as_sizes, value))
    if is_array(value) and is_kind(value, "iu"):
        return as_sizes(value.tolist() if isinstance(value, np.ndarray) else list(value))  # type: ignore[call-overload]
    if not is_integer(value):
        return value
    if not is_traced(value):
        return int(value)
    may_be_negative = symbols.is_from_data(value) and not symbols.is_sure(lambda: value >= 0)
    return symbols.size_of(value) if isinstance(value, Tracer) or may_be_negative else value


def _rehearse(entry: Entry, arguments: Arguments) -> Rehearsal:
    def having(role: Role) -> frozenset[str]:
        return frozenset(name for name in arguments if entry.roles.get(name) is role)

    loose = jax.tree.leaves([arguments[name] for name in having(Role.RAW)])
    is_open = any(isinstance(x, Tracer) and x.ndim <= is_kind(x, "biu") for x in loose)
    run = functools.partial(run_numpy, entry.original)
    bounds = {name: _unit(arguments[name]) for name in having(Role.BOUND)}
    return rehearsal.rehearse(run, arguments | bounds, having(Role.SIZES), is_open)


def _unit(bound: Any) -> object:
    """A static number, as 1, 0 or -1 of its type. Beside a stand-in it might make a huge range."""
    is_real = isinstance(bound, float | np.floating | np.integer) or (
        type(bound) is int and abs(bound) < 2**63
    )
    return type(bound)(np.sign(bound)) if is_real else bound


def _run(entry: Entry, trial: Rehearsal, /, **arguments: Any) -> object:
    if holds_traced(arguments) and is_static(arguments) and entry.identity is Identity.NEW:
        # A size from the data has turned out to be 0.
        with rehearsal.quietly():
            result = run_numpy(entry.original, as_static(arguments))
        return _typed(result, trial.result)
    taken = _in_roles(entry, trial, arguments)
    if "where" in taken:  # The mask may stretch to the first operand, but not the other way round.
        first = next(taken[name] for name in entry.roles if name in taken)
        taken["where"] = symbols.agreeing(taken["where"], first.shape)
    if "result" in entry.roles:
        taken["result"] = _result_type(trial)
    if "rehearsed" in entry.roles:
        taken["rehearsed"] = trial.result
    args, kwargs = signatures.spread(entry.original, taken, optional_by_name=True)
    result = entry.function(*args, **kwargs)
    return result if entry.identity in _WITHOUT_TYPES else _typed(result, trial.result)


def mapped(change: Callable[[Any], object], value: Any) -> Any:
    """`value`, with `change` of all that its plain containers hold. What is unchanged stays."""
    if type(value) not in (list, tuple, dict, slice):
        return change(value)
    old = list(value.values() if type(value) is dict else sized.parts_of(value))
    new = [mapped(change, part) for part in old]
    if all(map(operator.is_, old, new)):
        return value
    if type(value) is dict:
        return dict(zip(value, new))
    return slice(*new) if type(value) is slice else type(value)(new)


def as_static(value: Any) -> Any:
    """`value`, with NumPy's arrays for the traced ones that are known to have no items."""

    def change(x: object) -> object:
        is_empty = isinstance(x, Tracer) and operands.has_no_items(x)
        return np.zeros(x.shape, x.dtype) if is_empty and operands.is_static_shape(x.shape) else x  # type: ignore[attr-defined]

    return mapped(change, value)


def is_static(value: object) -> bool:
    """Whether NumPy itself can take `as_static(value)`."""
    flags: list[bool] = []
    mapped(lambda x: flags.append(holds_traced(x)), as_static(value))
    return not any(flags)


def _result_type(trial: Rehearsal) -> np.dtype:
    return operands.dtype_of(jax.tree.leaves(trial.result)[0])


def _in_roles(entry: Entry, trial: Rehearsal, arguments: Arguments) -> Arguments:
    """The arguments that the entry's function takes, as their roles ask."""
    given = (n for n, x in arguments.items() if not signatures.is_default(entry.original, n, x))
    roles = {name: entry.roles[name] for name in given if name in entry.roles}

    def changed(role: Role, value: Any) -> object:
        if role is Role.ARRAY:
            return operands.as_array(value)
        if role is Role.INDICES:
            return operands.as_indices(value)
        if role is Role.ARRAYS:
            return jax.tree.map(operands.as_array, value)
        if role is Role.COMMON:
            peers = jax.tree.leaves([arguments[name] for name in roles if roles[name] is role])
            return operands.converted(value, np.result_type(*map(operands.dtype_of, peers)))
        if role is Role.PROMOTED:
            return operands.converted(value, _result_type(trial))
        if role is Role.INEXACT:
            return operands.inexact(value, _result_type(trial))
        return value

    return {
        name: _each(entry, name, arguments[name], functools.partial(changed, role))
        for name, role in roles.items()
    }


def _typed(result: Any, model: Any) -> object:
    """`result` with the structure and the types of `model`, if there is one."""
    if isinstance(result, list | tuple):
        is_alike = isinstance(model, list | tuple) and len(model) == len(result)
        parts = list(map(_typed, result, model if is_alike else [None] * len(result)))
        kind: Any = type(model if is_alike else result)
        return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
    if result is None or isinstance(result, str | bool):
        return result
    dtype = operands.dtype_of(result if model is None else model)
    typed = operands.converted(result, dtype)
    if type(model) in PYTHON_NUMBERS:
        return numbers.as_python(cast(fresh(typed), typed.dtype, weak=dtype.kind != "b"))
    return fresh(typed) if not typed.shape and operands.is_python(typed) else typed
