"""Capture's entry points: trace a function on its own, or run it inside another trace."""

import enum
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from barejax.capture import exported_state, intrinsics, updates
from barejax.capture.arrays.boxes import Boxes
from barejax.capture.arrays.reading import read_all
from barejax.capture.arrays.references import Reference, is_assigned, pinned, reference_of
from barejax.capture.calls import boundaries, callbacks, dispatch, randomness, registry
from barejax.capture.convert import Conversion
from barejax.capture.dynamic import list_arrays
from barejax.capture.functions.recursion import Stacks
from barejax.capture.join.structures import is_plain
from barejax.capture.outcome import Outcome
from barejax.capture.overloads import models
from barejax.capture.python import operators
from barejax.capture.state import (
    deferral,
    diagnosis,
    failures,
    lost_updates,
    meaning,
    owners,
    tagging,
    widths,
)
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.outer import Caller, Outer
from barejax.capture.state.restart import Feature, RestartCapture, with_restarts
from barejax.capture.state.scopes import Scopes, TraceScope
from barejax.capture.state.session import (
    HandedPasses,
    RefusedArguments,
    Session,
    Unreachable,
    active,
    current,
)
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    Contents,
    Emulated,
    Handle,
    Poison,
    Proxy,
    Rows,
    Tracer,
    cast,
    holds_traced,
    is_numeric,
    is_traced_array,
    traceable,
)
from barejax.core.captured import Assembly, Captured, StateUse
from barejax.core.errors import CompileError, Error, Location
from barejax.core.jax_internals import (
    Aval,
    ClosedJaxpr,
    PyTreeDef,
    Var,
    trace_flat,
    traced_equations,
    without_dead_code,
    x64_enabled,
)
from barejax.core.semantics import Semantics
from barejax.core.tracebacks import hide_our_frames

_T = TypeVar("_T")

MODES = ("auto", "ast", "bytecode", "trace")

Arguments = tuple[tuple[object, ...], dict[str, object]]


def capture(
    fn: Callable[..., object],
    avals: Sequence[Aval],
    unflatten: Callable[[Sequence[jax.Array]], Arguments],
    mode: str,
    semantics: Semantics,
    caller: Caller,
) -> Captured:
    """Traces `fn`. `unflatten` builds its arguments, static ones too, from one leaf per aval."""
    return with_restarts(
        lambda: _Attempt(fn, unflatten, caller).run(avals),
        lambda: Session(intrinsics, mode, semantics, _packages(fn), (fn,)),
    )


class _Attempt:
    """One trace of a whole function."""

    def __init__(
        self,
        fn: Callable[..., object],
        unflatten: Callable[[Sequence[jax.Array]], Arguments],
        caller: Caller,
    ) -> None:
        self._fn, self._unflatten, self._caller = fn, unflatten, caller
        self._location = _location(fn)
        self._error: Exception | None = None
        self._assembly: Assembly | None = None
        self._tree: PyTreeDef
        self._leaves: Sequence[jax.Array] = ()
        self._updated: dict[int, Reference] = {}  # The arrays whose items are assigned to.
        self._finals: dict[int, Contents] = {}
        self._state_use = StateUse()
        self._witnesses: list[Tracer] = []

    def run(self, avals: Sequence[Aval]) -> Captured:
        with registry.adapters(), _diagnosed():
            with widths.wide():  # Or JAX would narrow the inputs that are not its own.
                jaxpr = trace_flat(self._outputs_or_none, avals)
            semantics = meaning.settled()
            if self._error:
                raise self._error
            jaxpr = self._without_witnesses(jaxpr)
            lost_updates.refuse_lost_rebindings(jaxpr)
            Boxes.current().refuse_stale_reads(jaxpr, self._location)
        fn, conversions = self._fn, list(dispatch.Conversions.current().used.values())
        return Captured(
            jaxpr,
            self._tree,
            tuple(self._finals),
            getattr(fn, "__name__", "function"),
            self._location,
            semantics,
            lambda: _source(fn, conversions),
            tuple((each.code.co_filename, each.tree) for each in conversions),
            self._assembly,
            self._unread_updates(jaxpr),
            passes=tuple(HandedPasses.current().passes),
            refused_arguments=RefusedArguments.current().errors,
            for_fixed_sizes=deferral.FixedSizes.current().reason,
            largest_size=deferral.FixedSizes.current().largest,
            stacks=tuple(Stacks.current().by_name.values()),
            state_use=self._state_use,
        )

    def _outputs_or_none(self, *leaves: jax.Array) -> list[object]:
        try:
            with current().semantics.precision():
                return [
                    cast(x, (y := jax.typeof(x)).dtype, y.weak_type) for x in self._outputs(leaves)
                ]
        except Exception as error:
            # On its way through JAX it would lose the frames that say whose fault it is.
            self._error = error
            return []

    def _outputs(self, leaves: Sequence[jax.Array]) -> list[Any]:
        Outer.current().caller = self._caller
        for number, leaf in enumerate(leaves):
            operators.note_flag(leaf)
            if is_traced_array(leaf):
                pinned(leaf, None if self._caller is Caller.JAX else number)
        self._leaves, boxes = leaves, Boxes.current()
        if self._caller is Caller.C:
            boxes.install(leaves)
        finish = self._exported_results if self._caller is Caller.C else self._results
        results = _run(self._fn, *self._unflatten(leaves), finish, is_whole=True)
        written = {k: x for k, x in enumerate(leaves) if is_traced_array(x) and is_assigned(x)}
        self._updated = {k: reference_of(leaf) for k, leaf in written.items()}
        stored = {k: _final(leaf) for k, leaf in written.items()}
        stored |= {k: box.contents() for k, box in boxes.by_number.items()}
        finals = dict(sorted((stored | self._finals).items()))
        scalars = {k: x for k, x in finals.items() if not leaves[k].shape}
        self._finals = {k: x for k, x in finals.items() if k not in scalars}
        self._state_use = replace(self._state_use, stored=frozenset(stored), scalars=tuple(scalars))
        return [*results, *scalars.values(), *self._finals.values(), *self._witnesses]

    def _exported_results(self, returned: object, scope: TraceScope) -> list[object]:
        results = self._as_pytree(exported_state.with_named_fields(returned))
        rebindings = exported_state.Rebindings(self._leaves, scope)
        rebindings.settle(returned)
        self._finals, self._state_use = dict(rebindings.values), rebindings.use
        self._witnesses = rebindings.scratch
        return results

    def _as_pytree(self, returned: object) -> list[object]:
        leaves, self._tree = jax.tree.flatten(list_arrays.returnable(read_all(returned)))
        return list(map(self._result, leaves))

    def _results(self, returned: object, scope: TraceScope) -> list[object]:
        found = updates.changes_in(scope)
        changes = updates.to_carry_out(found, returned, scope)
        if not meaning.is_numpy() and not changes:
            self._witnesses = updates.witnesses(found, returned)
        is_pythons = meaning.is_numpy() or _is_beyond_jax(returned)
        if self._caller is not Caller.PYTHON or not (changes or is_pythons):
            return self._as_pytree(returned)
        outcome = Outcome(returned, changes, self._location)
        if is_pythons:
            recipe = outcome.recipe(returned)
        else:
            recipe = outcome.as_in_jax(list_arrays.returnable(read_all(returned)), self._result)
        self._assembly = outcome.assembly(recipe)
        self._tree = jax.tree.structure((0,) * len(outcome.results))
        for change in changes:  # It is for the call to make them.
            owners.restore(change.known.held, change.before)
        return outcome.results

    def _result(self, leaf: object) -> ArrayLike:
        leaf = int(leaf) if isinstance(leaf, enum.IntEnum) else leaf
        if not is_numeric(leaf):
            kind = leaf.emulates if isinstance(leaf, Emulated) else type(leaf)
            raise CompileError(
                f"the function returns a {kind.__name__}, which compiled code cannot",
                self._location,
                "Return arrays and numbers, in tuples, lists, dicts or other pytrees.",
            )
        tagging.require_values(leaf)
        return traceable(widths.for_jax(leaf))

    def _without_witnesses(self, jaxpr: ClosedJaxpr) -> ClosedJaxpr:
        """Starts again if what has been put in a copy of an argument is of no use to the rest."""
        if not self._witnesses:
            return jaxpr
        outputs, count = jaxpr.jaxpr.outvars, len(self._witnesses)
        live, _ = lost_updates.needed_by(jaxpr, outputs[:-count])
        if any(isinstance(atom, Var) and atom not in live for atom in outputs[-count:]):
            raise RestartCapture(Feature.CHANGED_ARGUMENTS)
        return without_dead_code(jaxpr, [k < len(outputs) - count for k in range(len(outputs))])

    def _unread_updates(self, jaxpr: ClosedJaxpr) -> dict[int, Location | None]:
        if not self._updated or self._caller is Caller.C:
            return {}
        outputs, count = jaxpr.jaxpr.outvars, len(self._updated)
        live, equations = lost_updates.needed_by(jaxpr, outputs[:-count])
        made = {variable for equation in equations for variable in equation.outvars}
        # A loop that the results need may have read what it stored, if it reads the array at all.
        return {
            k: reference.roots()[0].stored_at
            for (k, reference), last in zip(self._updated.items(), outputs[-count:])
            if isinstance(last, Var) and last not in live
            if last not in made or not reference.roots()[0].is_loaded
        }


def inline(
    fn: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    mode: str,
    semantics: Semantics | None = None,
) -> Any:
    """Runs `fn` on arguments among which are the tracers of some JAX transformation.

    Without `semantics`, it has the meaning of the capture under way, or else JAX's.
    """
    if (outer := active()) is not None and not outer.plain:
        return _inline_in(outer, fn, args, kwargs, mode, semantics or outer.semantics)
    semantics = semantics or Semantics(x64=x64_enabled())

    objects = [leaf for leaf in jax.tree.leaves((args, kwargs)) if not is_numeric(leaf)]

    def attempt() -> object:
        with registry.adapters(), _diagnosed():
            # Rebuilt containers and JAX arrays keep the function from changing its arguments.
            own_args, own_kwargs = jax.tree.map(_as_jax, (args, kwargs))
            return _run(fn, own_args, own_kwargs, _inlined_result, is_whole=False)

    return with_restarts(
        attempt, lambda: Session(intrinsics, mode, semantics, _packages(fn), (fn, objects))
    )


def _inline_in(
    session: Session,
    fn: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    mode: str,
    semantics: Semantics,
) -> object:
    outer = session.mode, session.packages
    session.mode, session.packages = mode, session.packages | _packages(fn)

    def run(*args: object, **kwargs: object) -> object:
        if mode == "trace":
            return _traced(fn, read_all(args), read_all(kwargs))
        return callbacks.call_back(fn, args, kwargs)

    try:
        return boundaries.call_under(semantics, run, args, kwargs)
    finally:
        session.mode, session.packages = outer


def _as_jax(leaf: object) -> object:
    return jnp.asarray(leaf) if isinstance(leaf, np.ndarray) and is_numeric(leaf) else leaf


@contextmanager
def _diagnosed() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_own = failures.is_programs(error) or diagnosis.comes_from_user(error)
        vars(error).pop(failures.RAISED_AT, None)
        fault = hide_our_frames(error if is_own else diagnosis.diagnose(error))
        raise fault from fault.__cause__


def _traced(
    fn: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    with randomness.forbidden_in_trace(_location(fn), (*args, *kwargs.values())):
        return fn(*args, **kwargs)


def _run(
    fn: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    finish: Callable[[object, TraceScope], _T],
    is_whole: bool,
) -> _T:
    """Calls `fn`, and then `finish` on its result and on the scope that has its changes."""
    session = current()
    scope = TraceScope(session.roots, is_control=False)
    if session.mode == "trace":
        return finish(_traced(fn, args, kwargs), scope)
    Scopes.current().stack.append(scope)
    try:
        with tagging.as_needed():
            with models.intercepted():
                result = _result_of(fn, args, kwargs, is_whole)
            return finish(result, scope)
    except BaseException as error:
        if isinstance(error, Error) or not failures.is_programs(error):
            scope.undo()
        raise
    finally:
        Scopes.current().stack.pop()


def _inlined_result(returned: object, scope: TraceScope) -> object:
    updates.to_carry_out(updates.changes_in(scope), returned, scope)
    return read_all(returned)


def _result_of(
    fn: object, args: tuple[object, ...], kwargs: dict[str, object], is_whole: bool
) -> object:
    try:
        return dispatch.call(fn, *args, **kwargs)
    except Unreachable:
        return None
    except Exception as error:
        # The function always gets here, but what it prints or raises on the way comes first.
        is_late = any(getattr(equation, "effects", None) for equation in traced_equations())
        shows_values = holds_traced(error.args) or any(
            is_marked(arg) or isinstance(arg, Proxy) for arg in error.args
        )
        if not failures.is_programs(error) or not (shows_values or (is_late and is_whole)):
            raise
        failures.defer(error, diagnosis.raised_at(error))
        return None


def _is_beyond_jax(tree: object) -> bool:
    """Whether it holds something that is no pytree of arrays, and that a recipe can make."""
    try:
        leaves = jax.tree.leaves(tree, is_leaf=lambda leaf: isinstance(leaf, Encoded | Proxy))
    except ValueError:  # The keys of a dict have no order.
        return True
    layouts = (leaf.layout for leaf in leaves if isinstance(leaf, Rows))
    return any(isinstance(x, Encoded | Emulated) for x in leaves) or not all(map(is_plain, layouts))


def _final(leaf: Handle) -> Contents:
    value = reference_of(leaf).roots()[0].value
    if isinstance(value, Poison):
        raise CompileError(
            "this assignment may or may not change an argument, depending on a run-time branch "
            "or loop, or on what `+=` means",
            value.location,
            "Start from a `.copy()` of the argument.",
        )
    return value


def _innermost(fn: Any) -> Any:
    fn = inspect.unwrap(fn)
    inner = getattr(fn, "func", None) or getattr(fn, "__func__", None)
    if inner is not None:
        return _innermost(inner)
    return fn if inspect.isroutine(fn) or isinstance(fn, type) else type(fn).__call__


def _location(fn: object) -> Location | None:
    code = getattr(_innermost(fn), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code else None


def _packages(fn: object) -> frozenset[str]:
    """The function's own package is the user's code, even where it is installed."""
    module = registry.module_of(_innermost(fn))
    return frozenset(() if registry.is_known_library(module) else [module.partition(".")[0]])


def _source(fn: object, conversions: Sequence[Conversion]) -> str:
    if conversions:
        return "\n\n\n".join(conversion.text() for conversion in conversions) + "\n"
    try:
        return inspect.getsource(_innermost(fn))
    except (OSError, TypeError):
        return f"# {fn!r} is traced as it is, and has no source.\n"
