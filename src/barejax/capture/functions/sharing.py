"""Traces a helper once for all the calls that give it the same types, constants and aliases.

A helper is traced where it stands until that has cost enough. Its next call traces it apart, and
later ones bind that jaxpr again. One that does more than compute on its arguments and store to
their items stays inline, so that this changes nothing but the time to compile.
"""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

import jax
import numpy as np

from barejax.capture.arrays import references
from barejax.capture.functions.signatures import Inputs, Rebuild, Unshareable, environment_of
from barejax.capture.state import failures, symbols
from barejax.capture.state.scopes import Scopes, TraceScope, is_in_jax_code, path_condition
from barejax.capture.state.session import State, Unreachable, current
from barejax.capture.state.values import cast
from barejax.core import limits, settings
from barejax.core.errors import Location
from barejax.core.jax_internals import core, current_trace, is_building_jaxpr

_WORTH_SHARING = 3000  # Steps of tracing that the calls of one helper have taken.
_SMALLEST = 200  # Steps, of which looking a call up takes a good part.


@dataclass(frozen=True)
class _Trace:
    """A helper that has been traced apart."""

    run: Callable[..., Sequence[jax.Array]]  # Takes the path's condition, and then the inputs.
    # The inputs whose last versions it gives after its results, each with the line of a store.
    stored: Mapping[int, Location | None]
    loaded: Sequence[int]
    rebuild: Rebuild
    kinds: Sequence[type[BaseException]]  # What it may raise.
    kept: object  # The objects whose ids are in its key.


@dataclass
class _Helpers(State):
    steps: Counter[CodeType] = field(default_factory=Counter)
    calls: Counter[CodeType] = field(default_factory=Counter)
    seen: dict[Hashable, object] = field(default_factory=dict)  # Each keeps the objects of its key.
    traces: dict[Hashable, _Trace] = field(default_factory=dict)
    inline_only: set[CodeType] = field(default_factory=set)


def shared_call(
    function: FunctionType, twin: FunctionType, args: tuple[object, ...], kwargs: dict[str, object]
) -> Callable[[], object] | None:
    """What binds the one trace of `twin`, which is `function` converted. None to inline it."""
    helpers, code = _Helpers.current(), function.__code__
    is_cheap = helpers.steps[code] < max(_WORTH_SHARING, _SMALLEST * helpers.calls[code])
    if is_cheap or not _may_share(code):
        return None
    try:
        inputs = Inputs((args, kwargs), environment_of(function))
        context = current().semantics, current().mode, is_in_jax_code(), _is_conditional()
        key = code, context, *np.geterr().items(), settings.version_key(), inputs.key
        if key in helpers.seen and key not in helpers.traces:
            helpers.traces[key] = _trace(lambda given: twin(*given[0], **given[1]), inputs)
    except Unshareable as reason:
        helpers.inline_only.update([code] * reason.is_lasting)
        return None
    helpers.seen[key] = inputs.kept
    return functools.partial(_bind, helpers.traces[key], inputs) if key in helpers.traces else None


def count_call(code: CodeType, steps: int) -> None:
    _Helpers.current().steps[code] += steps
    _Helpers.current().calls[code] += 1


def _may_share(code: CodeType) -> bool:
    """Not where an exception would have to leave a block, or a transformation sees each step."""
    scopes = Scopes.current().stack
    is_direct = is_building_jaxpr() and bool(scopes) and scopes[-1].trace is current_trace()
    is_plain = not failures.Handlers.current().stack and not any(x.is_detour for x in scopes)
    return is_direct and is_plain and code not in _Helpers.current().inline_only


def _is_conditional() -> bool:
    return any(scope.condition for scope in Scopes.current().stack)


@contextmanager
def _apart() -> Iterator[None]:
    """Hides the branches and loops around the call, which will be others for the next one."""
    scopes = Scopes.current()
    around, scopes.stack = scopes.stack, []
    try:
        with symbols.inside_jit():
            yield
    finally:
        scopes.stack = around


def _trace(run: Callable[[Any], object], inputs: Inputs) -> _Trace:
    scope = TraceScope([run, inputs.kept])
    scope.is_deferred, raised = is_in_jax_code(), failures.Handlers.current().raised
    earlier, is_conditional = len(raised), _is_conditional()
    try:
        with _apart(), scope.entered():
            path = scope.argument(core.ShapedArray((), np.dtype(bool)))
            scope.condition = (lambda: path) if is_conditional else None
            given = [scope.argument(jax.typeof(x)) for x in inputs.arrays]
            own = inputs.stand_ins(given)
            results, rebuild = own.results(run(own.arguments), scope)
            roots = own.roots
            stored = {k: root.stored_at for k, root in roots.items() if root.stores}
            results += [roots[k].read() for k in stored]
    except (Exception, Unreachable, symbols.SizeInJit) as error:  # Inline, it may do otherwise.
        if isinstance(error, limits.TooLarge | RecursionError):
            raise
        raise Unshareable(is_lasting=True) from None
    finally:
        scope.close()
    if scope.changed_owners():
        raise Unshareable(is_lasting=True)
    assert scope.open_trace
    body = scope.open_trace.finish(results)
    loaded = [k for k, root in roots.items() if root.is_loaded]
    return _Trace(jax.jit(body.__call__), stored, loaded, rebuild, raised[earlier:], inputs.kept)


def _bind(trace: _Trace, inputs: Inputs) -> object:
    for k, line in trace.stored.items():
        first = (root := inputs.roots[k]).stored_at
        root.prepare_store(is_certain=True)
        root.stored_at = first or line
    for k in trace.loaded:
        inputs.roots[k].is_loaded = True
    failures.Handlers.current().raised.extend(set(trace.kinds))
    results = list(trace.run(cast(path_condition(), bool), *inputs.arrays))
    for k in reversed([*trace.stored]):
        references.advance(inputs.roots[k], results.pop())
    return trace.rebuild(iter(results), inputs)
