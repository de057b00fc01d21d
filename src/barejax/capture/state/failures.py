"""Exceptions that the compiled program raises when it runs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CellType
from typing import Any, TypeAlias, TypeVar

import jax.numpy as jnp
import numpy as np

from barejax.capture.state.scopes import path_condition
from barejax.capture.state.session import State, Unreachable, current
from barejax.capture.state.text import Placeholder, guarded, is_marked, to_message, variants
from barejax.capture.state.values import Choice, Flag, Proxy, is_plain_sequence, is_traced
from barejax.core import effects
from barejax.core.errors import CompileError, Error, InternalError, Location, caller_location
from barejax.core.sites import Failure, Message, render
from barejax.core.tracebacks import entries
from barejax.core.user_code import is_user_file

RAISED_AT = "__barejax_raised_at__"
_LIMIT = "__barejax_limit__"
_Exception = TypeVar("_Exception", bound=BaseException)

# What an `except` names. None stands for a bare one, or a `finally`.
Caught: TypeAlias = type[BaseException] | tuple[type[BaseException], ...] | None


# A handler must not take an error of the compiler's for an exception of the program.
UNCATCHABLE = (CompileError, InternalError)


class Handler:
    """A `try` or `with` around the running code. This kind cannot catch anything at run time."""

    def __init__(self, caught: Callable[[], list[Caught]]) -> None:
        self.caught = caught

    def take(self, condition: Flag, failure: Failure, values: Sequence[object]) -> None:
        """Where `condition` holds, leaves its block for an exception that it or another catches."""
        raise CompileError(
            f"this may raise {failure.kind.__name__} at run time, and compiled code cannot catch "
            "an exception from inside a `with`, a JAX transformation or a library's loop",
            failure.location,
            "Test the condition with `if`, or put the `try` directly around what may raise.",
        )

    def pass_on(self) -> None:
        """After a branch or loop: leaves the running block too, on the paths that have raised."""

    def reset(self) -> None:
        """As an iteration starts: no earlier one has raised."""


@dataclass
class Handlers(State):
    stack: list[Handler] = field(default_factory=list)  # Around the running code, outermost first.
    running: list[Handler] = field(default_factory=list)  # Those that catch, a generator's too.
    # Equal for two failures that differ only in their traced values.
    forms: dict[Failure, Hashable] = field(default_factory=dict)
    closures: list[CellType] = field(default_factory=list)  # Of the functions made in a `try`.
    raised: list[type[BaseException]] = field(default_factory=list)  # At run time, so far.


def pass_on() -> None:
    for handler in Handlers.current().running[-1:]:
        handler.pass_on()


def reset() -> None:
    for handler in Handlers.current().running[-1:]:
        handler.reset()


def is_caught(kind: type[BaseException], caught: Caught) -> bool:
    return caught is None or issubclass(kind, caught)


def _is_handled(kind: type[BaseException]) -> bool:
    return any(is_caught(kind, x) for each in Handlers.current().stack for x in each.caught())


def is_handled(error: BaseException) -> bool:
    """Whether a `try` around the running code would catch `error`, or run `finally` for it."""
    return not isinstance(error, Error) and _LIMIT not in vars(error) and _is_handled(type(error))


def at_limit(error: _Exception) -> _Exception:
    """Marks an exception that Python would not raise, and that the program must not catch."""
    vars(error)[_LIMIT] = True
    return error


def throw(condition: Flag, failure: Failure, values: Sequence[object]) -> None:
    """Raises an exception of the program's where `condition` holds."""
    if _is_handled(failure.kind):
        Handlers.current().stack[-1].take(condition, failure, values)
    else:
        _raise_if(condition, failure, values)


def _raise_if(condition: Flag, failure: Failure, values: Sequence[Any]) -> None:
    path = path_condition()
    condition = condition if path is True else jnp.logical_and(path, condition)
    effects.raise_if(condition, failure, *values)


def fail_if(condition: Flag, error: BaseException, location: Location | None = None) -> None:
    """Raises a copy of `error` at run time. Its arguments may hold traced values."""
    if not is_traced(condition) and not condition:
        return
    location = location or caller_location()
    if len(error.args) == 1 and (is_marked(error.args[0]) or isinstance(error.args[0], Choice)):
        message = error.args[0]
        text = str(Placeholder(message)) if isinstance(message, Choice) else message
        for case, variant in variants(text, condition):
            error.args = (variant,)
            _emit(case, error, location)
    else:
        error.args = tuple(str(x) if is_marked(x) else x for x in error.args)
        _emit(condition, error, location)


def _emit(condition: Flag, error: BaseException, location: Location | None) -> None:
    values: list[Any] = []
    build = _exception_rebuilder(error, values)
    if len(error.args) == 1 and is_traced(error.args[0]):
        text = str(Placeholder(error.args[0]))
    else:
        text = error.cause if isinstance(error, Error) else str(error)
    site = Failure(type(error), to_message(text, values), location, build)
    if Handlers.current().running:
        Handlers.current().forms[site] = site.message, _constants_in(error)
    Handlers.current().raised.append(site.kind)
    (throw if is_handled(error) else _raise_if)(condition, site, values)


def _attributes(error: BaseException) -> dict[str, object]:
    return {name: x for name, x in vars(error).items() if name not in (RAISED_AT, _LIMIT)}


def _exception_rebuilder(
    error: BaseException, values: list[object]
) -> Callable[..., BaseException]:
    arguments = [_rebuilder(argument, values) for argument in error.args]
    attributes = {name: _rebuilder(value, values) for name, value in _attributes(error).items()}
    kind, cause = type(error), error.__cause__
    build_cause = None if cause is None or cause is error else _exception_rebuilder(cause, values)

    def build(*known: object) -> BaseException:
        # The class's own `__init__` has run already, and may take other arguments than `args`.
        filled = [argument(known) for argument in arguments]
        copy = kind.__new__(kind, *filled)
        next(c for c in kind.__mro__ if c.__module__ == "builtins").__init__(copy, *filled)  # type: ignore[misc]
        vars(copy).update({name: value(known) for name, value in attributes.items()})
        if build_cause:
            copy.__cause__ = build_cause(*known)
        return copy

    return build


def _constants_in(value: object) -> Hashable:
    if isinstance(value, BaseException):
        cause = None if value.__cause__ is value else value.__cause__
        return id(type(value)), _constants_in([value.args, [*_attributes(value).values()], cause])
    if is_plain_sequence(value):
        return tuple(map(_constants_in, value))
    if is_traced(value) or is_marked(value):
        return None
    return repr(value) if isinstance(value, int | float | str | np.generic) else id(value)


def _rebuilder(value: object, values: list[object]) -> Callable[[Sequence[object]], object]:
    """A function that makes `value` again at run time, from the values appended to `values`."""
    if isinstance(value, Proxy):
        value._refuse()
    if is_marked(value):
        message = to_message(value, values)
        return lambda known: _rendered(message, known)
    if is_traced(value):
        values.append(Placeholder(value).value)
        position = len(values) - 1
        return lambda known: known[position]
    if is_plain_sequence(value):
        parts = [_rebuilder(part, values) for part in value]
        return lambda known: type(value)(part(known) for part in parts)
    return lambda _: value


def _rendered(message: Message, values: Sequence[object]) -> str:
    """The values are still traced if the program itself has caught the exception."""
    if not any(map(is_traced, values)):
        return render(message, values)
    return guarded(render(message, [Placeholder(x) if is_traced(x) else x for x in values]))


def raised(error: object) -> Any:
    """Marks an exception as the program's own, as opposed to a fault met while tracing."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = error()
    if isinstance(error, BaseException) and not current().plain:
        vars(error)[RAISED_AT] = caller_location()
    return error


def is_programs(error: BaseException) -> bool:
    """Whether Python would raise `error` too, if it came this way."""
    unbound = isinstance(error, NameError) and "cannot access" in str(error)
    # Converted code has the user's file name, so one in our own files is a bug of ours.
    unbound = unbound and is_user_file(entries(error)[-1].tb_frame.f_code.co_filename)
    return RAISED_AT in vars(error) or unbound or isinstance(error, ZeroDivisionError)


def as_in_python(error: BaseException) -> BaseException:
    if type(error) is NameError and RAISED_AT not in vars(error) and is_programs(error):
        # Blocks see the function's variables as free ones, which Python reports differently.
        message = (
            f"cannot access local variable '{error.name}' where it is not associated with a value"
        )
        error = UnboundLocalError(message).with_traceback(error.__traceback__)
    return error


def defer(error: BaseException, location: Location | None) -> Unreachable:
    """Turns an exception of the program into one that is raised at run time."""
    error = as_in_python(error)
    fail_if(True, error, vars(error).get(RAISED_AT) or location)
    return Unreachable()


def check(failed: Flag, make_error: Callable[[], BaseException]) -> None:
    """Raises where `failed` holds: now if that is static, else at run time."""
    if is_traced(failed):
        fail_if(failed, make_error())
    elif failed:
        raise raised(make_error())
