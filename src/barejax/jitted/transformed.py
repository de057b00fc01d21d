"""Calls of a compiled function on tracers: in another one, or under JAX's transformations.

In another compiled function it is inlined. Under a transformation it is traced, and where JAX
needs our derivative rules it becomes one opaque call, which `opaque_calls` can run.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from barejax.autodiff import entry
from barejax.autodiff.opaque_call import Callee, JaxprCallee, opaque_call_p
from barejax.autodiff.reading import all_equations, in_precision_of
from barejax.autodiff.varying_sizes import data_sized_results
from barejax.capture import inline
from barejax.capture.arrays.reading import read_all
from barejax.capture.state import session
from barejax.capture.state.outer import Caller
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.values import is_numeric
from barejax.core import jax_internals, settings
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError, caller_location
from barejax.core.interrupts import interruptible
from barejax.core.jax_internals import Aval, ClosedJaxpr, ad, core
from barejax.core.semantics import Semantics
from barejax.driver import shapes
from barejax.jitted import inner_passes
from barejax.jitted.arguments import Args, Kwargs, Parameters, Structure
from barejax.jitted.options import JitOptions
from barejax.jitted.outer import aliases
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.environments import Environments
from barejax.runtime import forms, updates

_Traced = dict[Hashable, tuple[JaxprCallee, Captured]]

_DIFFERENTIATING = (ad.JVPTrace, ad.LinearizeTrace)


def is_capturing() -> bool:
    running = session.active()
    return running is not None and not running.plain


def inline_in_capture(
    fn: Callable[..., object],
    args: Args,
    kwargs: Kwargs,
    options: JitOptions,
    parameters: Parameters,
) -> object:
    """Traces `fn` into the capture under way, and through any transformation in between."""
    *transformations, staging = _traces()
    inner_passes.hand_on(fn, options, _is_captures_own(staging))
    if isinstance(options.shapes, tuple):
        *dynamic, statics = parameters.split(args, kwargs)
        leaves, tree = jax.tree.flatten(read_all(tuple(dynamic)))
        if all(map(is_numeric, leaves)):
            _check_shapes(options, Structure(parameters, tree, statics), leaves)

    semantics = options.meaning(session.current().semantics)

    def inlined(*args: object, **kwargs: object) -> object:
        with semantics.precision():
            args = tuple(map(_widened, args)) if options.x64 or semantics.is_numpy else args
        return inline(fn, args, kwargs, options.capture, semantics)

    if _is_captures_own(staging):
        differentiating = any(isinstance(t, _DIFFERENTIATING) for t in transformations)
        return (entry.differentiable(inlined) if differentiating else inlined)(*args, **kwargs)
    # The library may use its trace again, even under XLA, so no size may be bound in it.
    return entry.differentiable(inlined, hides=_hides_sizes)(*args, **kwargs)


def _hides_sizes(jaxpr: ClosedJaxpr) -> bool:
    _refuse_data_sizes(jaxpr)
    return True


def _is_captures_own(trace: core.Trace) -> bool:
    regions = Scopes.current().stack
    return not regions or any(trace is each for each in _traces(regions[-1].trace))


def _check_shapes(options: JitOptions, structure: Structure, leaves: Sequence[object]) -> None:
    """Raises where the arguments contradict their specs. Symbolic sizes are taken on trust."""
    specs, actual = structure.leaf_specs(options.specs), []
    for place, leaf in enumerate(leaves):
        shape = getattr(leaf, "shape", ())
        if any(map(shapes.is_symbolic, shape)):
            specs[place], shape = None, ()
        actual.append(core.ShapedArray(shape, np.dtype(bool)))
    shapes.solve(shapes.parse(specs, actual, structure.name), actual, structure.name)


def _refuse_data_sizes(jaxpr: ClosedJaxpr) -> None:
    if data_sized_results(jaxpr):
        raise CompileError(
            "JAX cannot transform this compiled function: the size of a result depends on the data",
            caller_location(),
            "Apply the JAX transformation inside it, or keep the size fixed and mask with "
            "`jnp.where`.",
        )


class Transformed:
    """Serves the calls on tracers that have one structure."""

    def __init__(
        self, fn: Callable[..., object], options: JitOptions, structure: Structure
    ) -> None:
        self._fn, self._options, self._structure = fn, options, structure
        self._environments = Environments[_Traced](options, Caller.JAX, lambda _: {})

    @interruptible
    def call(self, values: Sequence[object]) -> object:
        inner_passes.hand_on(self._fn, self._options, is_ours=False)
        call = Call(self._fn, self._structure, tuple(values))
        return self._environments.run(call, functools.partial(self._call, call))

    def _call(
        self, call: Call, environment: Environment, traced: _Traced, semantics: Semantics
    ) -> object:
        leaves, name = environment.leaves(call), environment.name
        is_wide = semantics.is_numpy or self._options.x64
        if is_wide:
            leaves = list(map(_widened, leaves))
        names = [functools.partial(name, k) for k in range(len(leaves))]
        avals = list(map(_type, leaves, names))
        arguments = list(map(_as_type, leaves, avals, names))
        key = (settings.version_key(), semantics, *avals)
        tracers: list[object] = []
        if key in traced:
            function, found = traced[key]
        else:
            if isinstance(self._options.shapes, tuple):
                _check_shapes(self._options, self._structure, call.leaves)
            function, found, tracers = self._trace(call, environment, avals, semantics)
            if not tracers:
                traced[key] = function, found
        for place, location in found.unread_updates.items():
            if not updates.is_writable(leaves[place]):
                raise updates.lost_update(name(place), location)
        written = [place for place in found.updated_inputs if updates.is_writable(leaves[place])]
        before: dict[int, np.ndarray] = {}
        for place in written:
            others = ((k, core.to_concrete_value(x)) for k, x in enumerate(leaves) if k != place)
            for other in updates.aliases_of(leaves[place], others):
                raise aliases.refusal(name(place), name(other), ", under a JAX transformation")
            before[place] = np.asarray(arguments[place])
            location = found.semantics.location or found.location
            updates.require_all_bits(leaves[place], before[place], name(place), location)
        # Only an opaque call keeps its own precision when it is transformed.
        is_opaque = _runs_at_once() or is_wide or function.derived(_needs_opaque_call)
        if is_opaque and function.derived(_is_whole):
            results = function(*tracers, *arguments)
        else:
            results = entry.run_opaque(function.jaxpr, [*tracers, *arguments], None)
        count = found.result_tree.num_leaves
        final = dict(zip(found.updated_inputs, results[count:]))
        self._pass_on({place: final[place] for place in written}, before, leaves, name)
        return found.result_tree.unflatten(results[:count])

    def _pass_on(
        self,
        final: dict[int, object],
        before: dict[int, np.ndarray],
        leaves: Sequence[object],
        name: Callable[[int], str],
    ) -> None:
        """Gives the caller's NumPy arrays the items that the function has assigned to them."""
        for place, array in final.items():
            if isinstance(array, core.Tracer):
                raise ArgumentError(
                    f"the function assigns to items of {name(place)}, a NumPy "
                    "array, which cannot hold the values that a JAX transformation traces",
                    caller_location(),
                    "Pass a `jax.Array`, which is never changed, and return its new value. "
                    "`barejax.grad` can assign to a NumPy array.",
                )
        for place, array in final.items():
            updates.write_back(leaves[place], before[place], np.asarray(array, order="C"))

    def _trace(
        self, call: Call, environment: Environment, avals: Sequence[Aval], semantics: Semantics
    ) -> tuple[JaxprCallee, Captured, list[object]]:
        """Also gives what the function closes over, if a tracer is among that."""
        with jax.disable_jit(False), entry.differentiating():
            found = environment.capture(call, avals, self._options.capture, semantics)
        jaxpr, consts = found.jaxpr, []
        if any(isinstance(const, core.Tracer) for const in jaxpr.consts):
            jaxpr, consts = entry.opened(jaxpr), list(jaxpr.consts)
        _refuse_data_sizes(jaxpr)
        with in_precision_of(jaxpr):
            return JaxprCallee(jaxpr), found, consts


def _type(leaf: object, name: Callable[[], str]) -> Aval:
    return jax.typeof(leaf) if isinstance(leaf, core.Tracer) else forms.type_of(leaf, name)


def _widened(leaf: object) -> object:
    """JAX has narrowed a Python number before it got here. Its derivative is summed in 64 bits."""
    if not isinstance(leaf, core.Tracer) or not isinstance(aval := leaf.aval, core.ShapedArray):
        return leaf
    if aval.weak_type and not aval.ndim and aval.dtype in (np.float32, np.complex64):
        return jax_internals.lax._convert_element_type(leaf, jnp.result_type(leaf), weak_type=True)
    return leaf


def _as_type(leaf: object, aval: Aval, name: Callable[[], str]) -> object:
    """As a direct call takes `leaf`. It is a copy, since a derivative may read it much later."""
    if isinstance(leaf, jax.Array | core.Tracer):
        return leaf
    array = forms.converter(forms.describe(leaf, name)[1], aval.dtype, name)(leaf)
    return leaf if aval.weak_type else array


def _traces(innermost: core.Trace | None = None) -> Iterator[core.Trace]:
    """The transformations in force, from the innermost to the one that stages or runs the code."""
    trace: core.Trace | None = innermost or core.trace_ctx.trace
    while trace is not None:
        yield trace
        trace = None if _is_staging(trace) else getattr(trace, "parent_trace", None)


def _is_staging(trace: core.Trace) -> bool:
    return isinstance(trace, jax_internals.partial_eval.DynamicJaxprTrace)


def _runs_at_once() -> bool:
    return not any(map(_is_staging, _traces()))


def _is_whole(callee: Callee) -> bool:
    return entry.can_be_opaque(callee.jaxpr)


def _needs_opaque_call(callee: Callee) -> bool:
    return is_beyond_xla(callee) or any(map(entry.needs_opaque_call, all_equations(callee.jaxpr)))


def is_beyond_xla(callee: Callee) -> bool:
    """Whether it holds a primitive of ours that XLA has no lowering for."""
    return any(name.startswith("barejax_") for name in callee.primitives - {opaque_call_p.name})
