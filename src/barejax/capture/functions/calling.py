"""Decides how a call of the user's function is traced. Most are traced where they stand."""

import inspect
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType

from barejax.capture.functions import sharing
from barejax.capture.functions.recursion import Arguments, RecursiveFunction
from barejax.capture.state import allocation, failures, meaning
from barejax.capture.state.allocation import Site
from barejax.capture.state.restart import Restarts, ask_for, has_feature, mendable, mends_of, prefer
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.session import CallFrame, State, current, unsupported
from barejax.capture.state.values import PYTHON_NUMBERS, is_traced
from barejax.core import limits
from barejax.core.errors import CompileError

_STEPS_OF_CONVERTED_CALL = 2
_STEPS_OF_RECURSION = 4  # For each level, through run-time branches.
# Levels of recursion through traced branches and loops. Constants may yet end it, and then each
# level can have types of its own. Past the first number it is better traced once, and past the
# second it must be.
_FEW_LEVELS, _MOST_LEVELS = 8, 32
_MANY_STEPS = 20_000  # Fewer levels count as many, if they have taken this long to trace.
_MANY_ACTIVATIONS = 64  # Of a recursion that constants end, each with a branch or loop of its own.
_MOST_ACTIVATIONS = 256  # Of one that has none, but computes on traced values.


@dataclass(frozen=True)
class Recursive:
    """The feature in which the call of `code` at `site` is traced once, for every level."""

    code: CodeType
    site: Site

    def __str__(self) -> str:
        return f"`{self.code.co_name}` calls itself until a run-time condition ends that"


@dataclass(frozen=True)
class Peeled:
    """The feature in which that call has its first level traced apart.

    What the first level makes, as for a parameter that defaults to None, is then the same object
    on all the others.
    """

    call: Recursive

    def __str__(self) -> str:
        return f"the first level of `{self.call.code.co_name}` differs from the others"


@dataclass
class _Recursions(State):
    running: list[tuple[FunctionType, RecursiveFunction]] = field(default_factory=list)
    codes: set[CodeType] = field(default_factory=lambda: _recursive_codes())
    activations: Counter[CodeType] = field(default_factory=Counter)


def _recursive_codes() -> set[CodeType]:
    return {x.code for x in Restarts.current().features if isinstance(x, Recursive)}


def call(
    function: FunctionType,
    twin: FunctionType,
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> object:
    """Calls `twin`, which is `function` converted."""
    state, code = _Recursions.current(), function.__code__
    if code not in state.codes:
        return _inlined(function, twin, args, kwargs)
    for other, running in reversed(state.running):
        if _is_same(function, other):
            return running.recurse(_bound(function, args, kwargs).arguments)
    feature = Recursive(code, allocation.here())
    if not has_feature(feature) or has_feature(Peeled(feature)):
        return _inlined(function, twin, args, kwargs)
    bound = _bound(function, args, kwargs)
    given = bound.arguments

    def body(arguments: Arguments) -> object:
        bound.arguments = dict(arguments)  # type: ignore[assignment]
        return _inlined(function, twin, bound.args, bound.kwargs, is_for_all_levels=True)

    is_first = not any(_is_same(function, frame.function) for frame in current().calls)
    state.running.append((function, recursive := RecursiveFunction(twin, code.co_name, body)))
    try:
        return recursive.call(given)
    except CompileError as error:
        has_other_way = not all(map(has_feature, mends_of(error)))
        if is_first and (not has_other_way or any(x is None for x in given.values())):
            mendable(error, [Peeled(feature)])
        raise
    finally:
        state.running.pop()


def _is_same(function: FunctionType, other: FunctionType) -> bool:
    """Whether they differ at most in their defaults."""
    cells = zip(function.__closure__ or (), other.__closure__ or ())
    is_alike = function.__code__ is other.__code__ and function.__globals__ is other.__globals__
    return is_alike and all(a is b for a, b in cells)


def _bound(
    function: FunctionType, args: tuple[object, ...], kwargs: dict[str, object]
) -> inspect.BoundArguments:
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        raise failures.raised(TypeError(f"{function.__qualname__}() {error}")) from None
    bound.apply_defaults()
    return bound


def _inlined(
    function: FunctionType,
    twin: FunctionType,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    is_for_all_levels: bool = False,
) -> object:
    calls, code = current().calls, function.__code__
    depth = sum(scope.is_control for scope in Scopes.current().stack)
    entry = CallFrame(
        function, (*args, *kwargs.values()), depth, sys._getframe(), limits.steps_left()
    )
    around = [other for other in calls if _is_same(function, other.function)]
    if around and not is_for_all_levels:
        _check_recursion(entry, around)
    limits.take_steps(_STEPS_OF_CONVERTED_CALL)
    limits.bound_trace()  # A library may have opened it.
    calls.append(entry)
    try:
        if not is_for_all_levels and (shared := sharing.shared_call(function, twin, args, kwargs)):
            return shared()
        result = twin(*args, **kwargs)
        sharing.count_call(code, entry.steps_left - limits.steps_left())
        return result
    except (RecursionError, limits.TooLarge) as error:
        if (
            not around
            and _Recursions.current().activations[code]
            and not failures.is_programs(error)
        ):
            prefer(*_features([entry]))
        raise
    finally:
        calls.pop()
        if not around:
            _Recursions.current().activations.pop(code, None)


def _features(frames: Sequence[CallFrame]) -> list[Recursive]:
    """What has the outermost of these calls traced once, unless that is to be peeled."""
    found = (Recursive(frame.code, allocation.here(frame.python)) for frame in frames)
    return next(([x] for x in found if not has_feature(Peeled(x))), [])


def _check_recursion(entry: CallFrame, around: Sequence[CallFrame]) -> None:
    """`entry` is about to be traced inside the calls `around`, which are of the same function."""
    activations = _Recursions.current().activations
    activations[entry.code] += 1
    has_control = len(Scopes.current().closed_traces) > _MANY_ACTIVATIONS // 2
    is_many = activations[entry.code] == _MANY_ACTIVATIONS and has_control
    is_most = activations[entry.code] == _MOST_ACTIVATIONS and any(map(is_traced, entry.arguments))
    if (is_many or is_most) and meaning.is_numpy():
        prefer(*_features([*around, entry]))
    outer = [other for other in around if other.depth < entry.depth]
    limits.take_steps(_STEPS_OF_RECURSION * len(outer))
    levels, signature = (
        len({other.depth for other in outer}),
        list(map(_signature, entry.arguments)),
    )
    repeats = any(list(map(_signature, other.arguments)) == signature for other in outer)
    if (repeats and signature) or levels > _MOST_LEVELS:
        ask_for(*_features([*around, entry]))
        raise unsupported(
            f"`{entry.code.co_name}` calls itself, and the program cannot be traced again, "
            "since it has had an effect such as reading a file",
            "Move that effect out of the compiled function.",
        )
    if levels > _FEW_LEVELS or (
        levels > 1 and outer[0].steps_left - entry.steps_left > _MANY_STEPS
    ):
        prefer(*_features([*around, entry]))


def _signature(argument: object) -> Hashable:
    """The same for two arguments if no constant in them could end the recursion."""
    if is_traced(argument):
        return tuple(None if is_traced(size) else size for size in getattr(argument, "shape", ()))
    return argument if type(argument) in PYTHON_NUMBERS else str(id(argument))
