"""Runs the user's functions converted when a library, such as a JAX transformation, calls them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax

from barejax.capture.arrays.reading import read_all
from barejax.capture.arrays.roots import Root
from barejax.capture.calls import dispatch
from barejax.capture.calls.mapping import mappable
from barejax.capture.state import owners
from barejax.capture.state.failures import Handlers
from barejax.capture.state.outer import Outer
from barejax.capture.state.scopes import Scopes, TraceScope, will_mutate
from barejax.capture.state.session import Unreachable, active, current, opened, unsupported
from barejax.capture.state.values import ARRAYS, Proxy, Tracer, is_numeric
from barejax.core.jax_internals import batching, core, current_trace, trace_of


def as_callback(callee: Any) -> Callable[..., Any]:
    """A function that runs `callee` converted, whoever calls it and whenever."""
    callee, home = dispatch.unwrapped(callee), current()
    if (handlers := Handlers.current()).running:
        handlers.closures += getattr(callee, "__closure__", None) or ()

    def callback(*args: object, **kwargs: object) -> object:
        if active() is not None:
            if isinstance(current_trace(), batching.BatchTrace) and _are_data((args, kwargs)):
                # The library has applied `vmap` itself, as `lax.map` and `jnp.vectorize` do.
                return mappable(lambda *a, **k: call_back(callee, a, k))(*args, **kwargs)
            return call_back(callee, args, kwargs)
        # The capture is over: this is a custom derivative, or a host callback from compiled code.
        leaves = jax.tree.leaves((args, kwargs))
        has_tracer = current_trace() is not core.eval_trace
        plain = not has_tracer and not any(isinstance(leaf, Tracer) for leaf in leaves)
        with opened(home.resumed(callee, plain)):
            return read_all(dispatch.call(callee, *args, **kwargs))

    with contextlib.suppress(AttributeError, TypeError):
        functools.update_wrapper(callback, callee, updated=())
    dispatch.mark_wrapper(callback, callee)
    return callback


def _are_data(tree: object) -> bool:
    """Whether it holds numbers and arrays alone, and no object that the callee might change."""
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: not isinstance(node, tuple | list | dict))
    return all(map(is_numeric, leaves))


@contextlib.contextmanager
def must_return() -> Iterator[None]:
    """For a function that a transformation traces, and whose result it needs."""
    try:
        yield
    except Unreachable:
        raise unsupported(
            "the function given to this JAX transformation raises on every path",
            "Let it return a value on some path.",
        ) from None


def call_back(callee: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    session, trace = current(), current_trace()
    if session.plain or not Scopes.current().stack or Scopes.current().stack[-1].trace is trace:
        return read_all(dispatch.call(callee, *args, **kwargs))
    leaves = jax.tree.leaves((args, kwargs), is_leaf=lambda leaf: isinstance(leaf, Proxy))
    passed_through = [x for x in leaves if isinstance(x, ARRAYS) and trace_of(x) is not trace]
    scope = TraceScope([callee, passed_through], is_control=False)
    with scope.entered(), must_return():
        result = read_all(dispatch.call(callee, *args, **kwargs))
    for owner, _, state in scope.changed_owners():
        if isinstance(owner, Root) and trace_of(owner.origin) is not trace:
            if any(owner.origin is words for words in Outer.current().memories.values()):
                raise unsupported(
                    "the function given to this JAX transformation draws random numbers from a "
                    "generator outside it",
                    "Draw them first and pass them in, or use `barejax.grad` or `jax.random`.",
                )
            raise unsupported(
                "the function given to this JAX transformation assigns to an array from outside it",
                "Assign to a `.copy()` inside the function, and return that.",
            )
        will_mutate(owner)
        owners.restore(owner, state)
    return result
