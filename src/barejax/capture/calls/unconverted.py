"""Keeps code that is not converted from computing with tracers under NumPy's meaning.

It would get JAX's types and JAX's immutable arrays, and so might give another answer than Python.
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from types import CodeType, SimpleNamespace

import jax

from barejax.capture.calls import registry
from barejax.capture.state import meaning, text
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import Tracer, holds_traced, is_traced
from barejax.core.jax_internals import Equation, equations_since, traced_equations
from barejax.core.user_code import is_project_file

_CAPTURE = str(Path(__file__).parent.parent) + os.sep
_JAX = str(Path(jax.__file__).parent) + os.sep
# The files that define the operators and methods of tracers.
_METHODS = {x.__code__.co_filename for x in (Tracer.__add__, Tracer.__getattr__)}
_ONLY_FETCH = frozenset(("getattr", "__getattribute__", "get", "pop", "popleft", "heappop"))


def run(
    callee: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object], name: str
) -> object:
    """Calls `callee`, which may hand tracers on and call converted code, but do no arithmetic."""
    start = len(traced_equations())
    result = callee(*args, **kwargs)
    if isinstance(result, str | bytes) and _may_show_traced(result, callee, (args, kwargs)):
        raise unsupported(f"`{name}` cannot show a run-time value", "Use an f-string.")
    is_new = isinstance(callee, type)
    # A symbolic size can be hashed, but equals no number.
    if is_new and isinstance(result, set | frozenset | dict) and holds_traced(list(result)):
        raise unsupported("a run-time value cannot be a key of a dict or set", "Use a list.")
    is_settled = not meaning.is_numpy() and not current().semantics.is_guess
    equations = [] if is_settled else equations_since(start)
    stacks = list(filter(None, map(_unconverted_frames, equations)))
    if any(map(_calls_jax, stacks)):
        meaning.note_jax(f"calls JAX through `{name}`")
    if stacks and meaning.is_numpy():
        raise unsupported(
            f"`{name}` is not converted, and would "
            "compute with these run-time values by JAX's rules and not by NumPy's",
            'Write it with operators and NumPy\'s functions, or pass semantics="jax".',
        )
    return text.guarded(result)


def _may_show_traced(result: object, callee: object, arguments: object) -> bool:
    """Whether `callee` has made a string, and had a traced value to make it of."""
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if name in _ONLY_FETCH:
        return False
    held = list(text.held_by((arguments, owner)))
    records = (x for x in held if is_dataclass(x) or isinstance(x, SimpleNamespace))
    held += text.held_by([getattr(x, "__dict__", None) for x in records if not isinstance(x, type)])
    return any(map(is_traced, held)) and not any(x is result for x in held)


def attribute(owner: object, name: str) -> object:
    """`getattr`, which may run a property or a `__getattr__`."""
    if not any(registry.is_jax_library(cls.__module__) for cls in type(owner).__mro__):
        return run(getattr, (owner, name), {}, name)
    start = len(traced_equations())
    value = getattr(owner, name)
    if len(traced_equations()) > start:
        meaning.note_jax(f"reads `{name}` of an object of JAX's")
    return value


def _unconverted_frames(equation: Equation) -> list[CodeType]:
    """The code between the operation and `run`, innermost first. Empty if capture is among it."""
    traceback = equation.source_info.traceback if equation.primitive.name != "copy" else None
    codes: list[CodeType] = traceback.raw_frames()[0] if traceback else []
    ours = next((k for k, code in enumerate(codes) if code.co_filename.startswith(_CAPTURE)), 0)
    return codes[:ours] if ours and codes[ours] is run.__code__ else []


def _calls_jax(codes: list[CodeType]) -> bool:
    """Whether the user's own code names a function of JAX's, and no mere operator or method."""
    for inner, outer in itertools.pairwise(codes):
        if is_project_file(outer.co_filename):
            return inner.co_filename.startswith(_JAX) and inner.co_filename not in _METHODS
    return False
