"""Converts the methods of the user's Flax and Equinox modules, which those libraries call."""

import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from barejax.capture.calls import dispatch, registry
from barejax.capture.calls.callbacks import call_back
from barejax.capture.state.scopes import TraceScope, control
from barejax.capture.state.session import active, unsupported
from barejax.capture.state.unrolling import MOST_UNROLLED, Unrolling, unroll_any_within
from barejax.core.errors import CompileError

# These do little but call what they hold, so they are converted like the user's own code.
_CONTAINERS = frozenset(("Sequential", "Lambda", "MLP"))
_STATEFUL = frozenset(("make_rng", "param", "put_variable", "sow", "variable"))


def is_container(callee: object) -> bool:
    cls = type(callee)
    return cls.__name__ in _CONTAINERS and cls.__module__.startswith(("equinox", "flax.nnx"))


def call_container(callee: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    if not is_container(callee):
        return NotImplemented
    return dispatch.call_converted(inspect.unwrap(type(callee).__call__), (callee, *args), kwargs)


@registry.overload_package("flax")
def _call(callee: object, /, *args: object, **kwargs: object) -> object:
    if _is_under_control() and getattr(callee, "__name__", "") in _STATEFUL:
        raise _hidden_state()
    return call_container(callee, args, kwargs)


def _hidden_state() -> CompileError:
    return unsupported(
        "Flax cannot keep its variables and random streams in a run-time branch or loop",
        "Do this before the branch or loop, or apply the module with no `mutable` and no `rngs`.",
    )


class _Linen(threading.local):
    # For each of the user's methods that is running, the branch or loop that it was called in.
    controls: tuple[TraceScope | None, ...] = ()


_linen = _Linen()


def intercepted() -> contextlib.AbstractContextManager[object]:
    """Inside this, Linen hands us each call of a module's method."""
    linen = sys.modules.get("flax.linen")
    return linen.intercept_methods(_intercept) if linen else contextlib.nullcontext()


def _is_under_control() -> bool:
    return bool(_linen.controls) and control() is not _linen.controls[-1]


def _intercept(
    method: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object], context: Any
) -> object:
    session, scope = active(), context.module.scope
    if session is None or session.plain or session.mode == "trace":
        return method(*args, **kwargs)
    if _is_under_control() and scope is not None and (scope.mutable or scope.rngs):
        raise _hidden_state()
    is_users = context.method_name != "setup" and dispatch.is_users(context.orig_method.func)
    if not is_users:
        return method(*args, **kwargs)
    with _running():
        return call_back(method, args, kwargs)


@contextlib.contextmanager
def _running() -> Iterator[None]:
    # A module's state lasts for one `apply`, so loops around that need not unroll for it.
    loops = Unrolling.current()
    outer = loops.speculations, _linen.controls
    loops.speculations, _linen.controls = [], (*_linen.controls, control())
    try:
        yield
    finally:
        loops.speculations, _linen.controls = outer


@registry.overload_type(type)
def _construct(cls: type, /, *args: object, **kwargs: object) -> object:
    """Linen names each module by the order in which it was made."""
    if _linen.controls and issubclass(cls, sys.modules["flax.linen"].Module):
        unroll_any_within(MOST_UNROLLED)
        if _is_under_control():
            raise unsupported(
                "this makes a module in a run-time branch or loop, where Flax cannot name it",
                "Make it before the branch or loop, or in `setup`.",
            )
    return NotImplemented
