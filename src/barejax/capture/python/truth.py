"""`if`, conditional expressions, `and`, `or` and `not`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import jax

from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists
from barejax.capture.join import cases
from barejax.capture.join.branches import Block, branch
from barejax.capture.join.slots import Variables
from barejax.capture.state import numbers, tagging, widths
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Flag,
    GrowingList,
    Maybe,
    Tracer,
    is_traced,
    traceable,
    type_text,
)
from barejax.core.jax_internals import core


def truth(value: object) -> Flag:
    """A Python bool, or a traced one."""
    if type(value) is bool:
        return value
    if cases.has_choice(value):
        return truth(force(cases.by_case(truth, value)))
    if isinstance(value, Maybe) and value.absent is None:
        held = value.value
        return both(value.present, lambda: held)
    value = read(value)
    if isinstance(value, GrowingList):
        value = lists.length(value)
    if not is_traced(value):
        method = dispatch.users_method(
            value, "__bool__" if hasattr(value, "__bool__") else "__len__"
        )
        return truth(dispatch.call(method, value)) if method else bool(value)
    tagging.require_values(value)
    array = traceable(value)
    if array.shape:
        if not core.definitely_equal(array.size, 1):
            raise unsupported(
                f"the truth of an array of type {type_text(array.shape, array.dtype)} is ambiguous",
                "Use `.any()` or `.all()`, or `jnp.where` to choose element by element.",
            )
        array = array.reshape(())
    if array.dtype == bool:
        return array
    with widths.wide() if numbers.facts(value).exact else nullcontext():
        is_true = (widths.exact(value) if array is value else array) != 0
    return numbers.as_python(is_true, value)


def constant_truth(value: object, place: str) -> bool:
    decided = truth(value)
    if is_traced(decided):
        raise unsupported(
            f"a condition in {place} cannot depend on run-time values",
            "Write it as a plain `for` or `while` loop with `if` statements.",
        )
    return bool(decided)


def not_(value: object) -> Flag:
    decided = truth(value)
    if not is_traced(decided):
        return not decided
    return numbers.as_python(jax.lax.bitwise_not(decided), decided)


def if_(
    test: object, then: Block, otherwise: Block, live: Sequence[str] = (), dead: Sequence[str] = ()
) -> Any:
    decided = truth(test)
    if not is_traced(decided):
        return then() if decided else otherwise()
    return branch(decided, then, otherwise, Variables.of([then], live, dead))


choose = if_


def _short_circuit(
    stops_on: bool, keep: Callable[[object], object], first: object, *others: Block
) -> Any:
    for position, following in enumerate(others):
        decided = truth(first)
        if is_traced(decided):
            return _go_on_unless(decided, stops_on, keep, first, others[position:])
        if decided == stops_on:
            return keep(first)
        first = following()
    return keep(first)


def _go_on_unless(
    decided: Tracer,
    stops_on: bool,
    keep: Callable[[object], object],
    first: object,
    others: Sequence[Block],
) -> object:
    if keep is truth:
        first = stops_on
    elif isinstance(first, Maybe) and stops_on:
        first = first.value
    arms = (lambda: first), (lambda: _short_circuit(stops_on, keep, others[0](), *others[1:]))
    then, otherwise = arms if stops_on else arms[::-1]
    return branch(decided, then, otherwise, Variables({}, {}))


def and_(first: object, *others: Block) -> object:
    return _short_circuit(False, lambda value: value, first, *others)


def or_(first: object, *others: Block) -> object:
    return _short_circuit(True, lambda value: value, first, *others)


def both(first: object, *others: Block) -> Flag:
    return _short_circuit(False, truth, first, *others)


def either(first: object, *others: Block) -> Flag:
    return _short_circuit(True, truth, first, *others)
