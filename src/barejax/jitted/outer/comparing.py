"""Whether a copy of a function, such as one that has been unpickled, would compile the same."""

import types
from collections.abc import Callable, Iterator

import numpy as np

from barejax.capture.state.outer import Kept
from barejax.core.sources import Guard, Resolver, Test, constant
from barejax.jitted.outer import choices, guards
from barejax.jitted.outer.survey import Link, Survey
from barejax.jitted.static_keys import typed


def is_same_function(first: Callable[..., object], second: Callable[..., object]) -> bool:
    """Whether they have equal code, and all that it names has equal values."""
    return first is second or list(_facts(first)) == list(_facts(second))


def _facts(fn: Callable[..., object]) -> Iterator[object]:
    survey = Survey(Resolver(()), str(getattr(fn, "__module__", "")).partition(".")[0], (), Kept())
    survey.walk([Link(constant(fn))])
    yield [function.__code__ for function in survey.functions.values()]
    variables = [node for node in survey.nodes if node.is_variable]
    for guard in (*survey.guards, *(x for node in variables for x in choices.static_guards(node))):
        yield str(guard.source), guard.test, _expectation(guard)
    # No guard covers the state of these.
    yield [id(node.value) for node in survey.nodes if "random" in type(node.value).__module__]


def _expectation(guard: Guard) -> object:
    if guard.test is Test.SAME:
        return str(guard.expected)
    return list(map(_value, guard.expected)) if guard.test is Test.LIST else _value(guard.expected)


def _value(thing: object) -> object:
    if isinstance(thing, np.ndarray):
        return thing.dtype, thing.shape, thing.tobytes()
    if isinstance(thing, types.FunctionType):  # The survey has gone into it, if it is the user's.
        return thing.__module__, thing.__code__
    if isinstance(thing, types.CodeType):
        return thing
    return typed(thing) if guards.is_atom(thing) else id(thing)
