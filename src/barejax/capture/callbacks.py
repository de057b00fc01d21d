"""The way back in: libraries such as JAX's transformations call the user's functions."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from barejax.capture import dispatch
from barejax.capture.state import owners
from barejax.capture.state.buffers import Buffer
from barejax.capture.state.reading import read_all
from barejax.capture.state.region import Region, touch
from barejax.capture.state.session import Session, Unreachable, active, current, opened, refusal
from barejax.capture.state.values import ARRAYS, StandIn, Tracer
from barejax.core.jax_internals import core


def as_callback(callee: Any) -> Callable[..., Any]:
    """A function that runs `callee` converted, whoever calls it and whenever."""
    callee, home = dispatch.unwrapped(callee), current()

    def callback(*args: Any, **kwargs: Any) -> Any:
        if active() is not None:
            return call_back(callee, args, kwargs)
        # The capture is over: this is a custom derivative, or a host callback from compiled code.
        leaves = jax.tree.leaves((args, kwargs))
        is_traced = core.trace_ctx.trace is not core.eval_trace
        plain = not is_traced and not any(isinstance(leaf, Tracer) for leaf in leaves)
        memory = replace(home.memory, buffers=dict(home.memory.buffers), numbers={}, results={})
        with opened(Session(home.mode, home.checks, home.packages, (callee,), plain, memory)):
            return read_all(dispatch.call(callee, *args, **kwargs))

    with contextlib.suppress(AttributeError, TypeError):
        functools.update_wrapper(callback, callee, updated=())
    dispatch.mark_wrapper(callback, callee)
    return callback


def call_back(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    session, trace = current(), core.trace_ctx.trace
    if session.plain or not session.regions or session.regions[-1].trace is trace:
        return read_all(dispatch.call(callee, *args, **kwargs))
    leaves = jax.tree.leaves((args, kwargs), is_leaf=lambda leaf: isinstance(leaf, StandIn))
    passed_through = [
        x for x in leaves if isinstance(x, ARRAYS) and getattr(x, "_trace", None) is not trace
    ]
    region = Region([callee, passed_through], is_control=False)
    with region.entered():
        try:
            result = read_all(dispatch.call(callee, *args, **kwargs))
        except Unreachable:
            raise refusal(
                "the function given to this JAX transformation raises on every path",
                "Let it return a value on some path.",
            ) from None
    for owner, _, state in region.changed_owners():
        if isinstance(owner, Buffer):
            raise refusal(
                "the function given to this JAX transformation assigns to an array from outside it",
                "Assign to a `.copy()` inside the function, and return that.",
            )
        touch(owner)
        owners.restore(owner, state)
    return result
