"""A compiled function under JAX's transformations, outside any other compiled function.

There it is a region: compiled by us when JAX runs it at once, and part of XLA's program under
`jax.jit`. What XLA cannot run, such as a tape of unknown length, it calls back for.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.api.arguments import Parameters, Structure
from barejax.api.options import JitOptions, running_passes
from barejax.autodiff import entry
from barejax.autodiff.opaque_call import Callee, JaxprCallee, in_its_precision, opaque_call_p
from barejax.autodiff.reading import all_equations
from barejax.autodiff.varying_sizes import data_sized_results
from barejax.capture import capture, inline
from barejax.capture.arrays.reading import read_all
from barejax.capture.state import session
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.values import is_numeric
from barejax.core import jax_internals
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError, caller_location
from barejax.core.jax_internals import Aval, ad, callback, core, mlir
from barejax.driver import shapes
from barejax.runtime import forms, updates
from barejax.runtime.values import is_key

_DIFFERENTIATING = (ad.JVPTrace, ad.LinearizeTrace)


def is_capturing() -> bool:
    running = session.active()
    return running is not None and not running.plain


def inline_in_capture(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: JitOptions,
    parameters: Parameters,
) -> Any:
    """A library may have applied a transformation, where capture does not see it."""
    _warn_of_passes(fn, options)
    if isinstance(options.shapes, tuple):
        *dynamic, statics = parameters.split(args, kwargs)
        leaves, tree = jax.tree.flatten(read_all(tuple(dynamic)))
        if all(map(is_numeric, leaves)):
            _check_shapes(options, Structure(parameters, tree, statics), leaves)

    def inlined(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(_widened, args)) if options.x64 else args
        return inline(fn, args, kwargs, options.capture, options.checks)

    *transformations, staging = _traces()
    if _is_captures_own(staging):
        differentiating = any(isinstance(t, _DIFFERENTIATING) for t in transformations)
        return (entry.differentiable(inlined) if differentiating else inlined)(*args, **kwargs)
    # The library may use its trace again, even under XLA, so no size may be bound in it.
    return entry.differentiable(inlined, hides=_seals_sizes)(*args, **kwargs)


def _seals_sizes(jaxpr: Any) -> bool:
    _refuse_data_sizes(jaxpr)
    return True


def _is_captures_own(trace: Any) -> bool:
    regions = Scopes.current().stack
    return not regions or any(trace is each for each in _traces(regions[-1].trace))


def _warn_of_passes(fn: Callable[..., Any], options: JitOptions) -> None:
    if any(each not in running_passes.get() for each in options.passes):
        where = caller_location()
        warnings.warn_explicit(
            f"`{getattr(fn, '__name__', 'the function')}` is inlined here, so its passes do not "
            "run. Give them to the outermost compiled function, or use `barejax.grad`.",
            RuntimeWarning,
            where.file if where else __file__,
            where.line if where else 0,
        )


def _check_shapes(options: JitOptions, structure: Structure, leaves: Sequence[Any]) -> None:
    """Raises where the arguments contradict their specs. Symbolic sizes are taken on trust."""
    specs, actual = structure.leaf_specs(options.shapes), []
    for place, leaf in enumerate(leaves):
        shape = getattr(leaf, "shape", ())
        if any(map(shapes.is_symbolic, shape)):
            specs[place], shape = None, ()
        actual.append(core.ShapedArray(shape, np.dtype(bool)))
    shapes.solve(shapes.parse(specs, actual, structure.name), actual, structure.name)


def _refuse_data_sizes(jaxpr: Any) -> None:
    if data_sized_results(jaxpr):
        raise CompileError(
            "JAX cannot transform this compiled function: the size of a result depends on the data",
            caller_location(),
            "Apply the JAX transformation inside it, or keep the size fixed and mask with "
            "`jnp.where`.",
        )


class Transformed:
    """Serves the calls on tracers that have one structure."""

    def __init__(self, fn: Callable[..., Any], options: JitOptions, structure: Structure) -> None:
        self._fn, self._options, self._structure = fn, options, structure
        self._traced: dict[Hashable, tuple[JaxprCallee, Captured]] = {}

    def call(self, leaves: Sequence[Any]) -> Any:
        _warn_of_passes(self._fn, self._options)
        if self._options.x64:
            leaves = list(map(_widened, leaves))
        avals = [self._type(place, leaf) for place, leaf in enumerate(leaves)]
        arguments = [_as_type(leaf, aval) for leaf, aval in zip(leaves, avals)]
        key = (jax_internals.config.trace_context(), *avals)
        tracers: list[Any] = []
        if key in self._traced:
            function, found = self._traced[key]
        else:
            if isinstance(self._options.shapes, tuple):
                _check_shapes(self._options, self._structure, avals)
            function, found, tracers = self._trace(avals)
            if not tracers:
                self._traced[key] = function, found
        written = [place for place in found.updated_inputs if updates.is_writable(leaves[place])]
        for place in written:
            updates.refuse_aliases(leaves, (), place, self._structure.name)
            arguments[place] = arguments[place].copy()  # A derivative starts from the old items.
        # Only a region keeps its own precision when it is transformed.
        is_region = _runs_at_once() or self._options.x64 or function.derived(_needs_region)
        if is_region and function.derived(_is_whole):
            results = function(*tracers, *arguments)
        else:
            results = entry.run_opaque(function.jaxpr, [*tracers, *arguments], None)
        count = found.result_tree.num_leaves
        final = dict(zip(found.updated_inputs, results[count:]))
        self._pass_on({place: final[place] for place in written}, leaves)
        return found.result_tree.unflatten(results[:count])

    def _pass_on(self, final: dict[int, Any], leaves: Sequence[Any]) -> None:
        """Gives the caller's NumPy arrays the items that the function has assigned to them."""
        for place, array in final.items():
            if isinstance(array, core.Tracer):
                raise ArgumentError(
                    f"the function assigns to items of {self._structure.name(place)}, a NumPy "
                    "array, which cannot hold the values that a JAX transformation traces",
                    caller_location(),
                    "Pass a `jax.Array`, which is never changed, and return its new value. "
                    "`barejax.grad` can assign to a NumPy array.",
                )
        for place, array in final.items():
            updates.copy_back(leaves[place], np.asarray(array))

    def _type(self, place: int, leaf: Any) -> Aval:
        if isinstance(leaf, core.Tracer):
            return jax.typeof(leaf)
        return forms.type_of(leaf, lambda: self._structure.name(place))

    def _trace(self, avals: Sequence[Aval]) -> tuple[JaxprCallee, Captured, list[Any]]:
        """Also gives what the function closes over, if a tracer is among that."""
        options = self._options
        with jax.disable_jit(False), entry.differentiating():
            found = capture(
                self._fn, avals, self._structure.unflatten, options.capture, options.checks
            )
        jaxpr, consts = found.jaxpr, []
        if any(isinstance(const, core.Tracer) for const in jaxpr.consts):
            jaxpr, consts = entry.opened(jaxpr), list(jaxpr.consts)
        _refuse_data_sizes(jaxpr)
        return JaxprCallee(jaxpr), found, consts


def _widened(leaf: Any) -> Any:
    """JAX has narrowed a Python number before it got here. Its derivative is summed in 64 bits."""
    aval = leaf.aval if isinstance(leaf, core.Tracer) else None
    if aval and aval.weak_type and not aval.ndim and aval.dtype in (np.float32, np.complex64):
        return jax_internals.lax._convert_element_type(leaf, jnp.result_type(leaf), weak_type=True)
    return leaf


def _as_type(leaf: Any, aval: Aval) -> Any:
    return leaf if isinstance(leaf, jax.Array) or aval.weak_type else np.asarray(leaf, aval.dtype)


def _traces(innermost: Any = None) -> Iterator[Any]:
    """The transformations in force, from the innermost to the one that stages or runs the code."""
    trace = innermost or core.trace_ctx.trace
    while trace is not None:
        yield trace
        trace = None if _is_staging(trace) else getattr(trace, "parent_trace", None)


def _is_staging(trace: Any) -> bool:
    return isinstance(trace, jax_internals.partial_eval.DynamicJaxprTrace)


def _runs_at_once() -> bool:
    return not any(map(_is_staging, _traces()))


def _is_whole(callee: Callee) -> bool:
    return entry.can_be_opaque(callee.jaxpr)


def _needs_region(callee: Callee) -> bool:
    return _is_beyond_xla(callee) or any(map(entry.needs_opaque_call, all_equations(callee.jaxpr)))


def _is_beyond_xla(callee: Callee) -> bool:
    return any(name.startswith("barejax_") for name in callee.primitives - {opaque_call_p.name})


def _compile(callee: Callee) -> Callable[..., Sequence[Any]]:
    from barejax.api.jit import jit

    def region(*arguments: Any) -> Sequence[Any]:
        return callee(*arguments)

    return jit(region, capture="trace", shapes="static", x64=callee.x64)


def _run(*arguments: Any, callee: Callee) -> list[Any]:
    with core.eval_context():
        # A Python number takes the type that it was traced with.
        typed = [
            x if isinstance(x, jax.Array) else np.asarray(x, aval.dtype)
            for x, aval in zip(arguments, callee.in_avals)
        ]
        results = callee.derived(_compile)(*typed)
    return [jnp.asarray(result) for result in results]


def _lower_to_xla(ctx: Any, *operands: Any, callee: Callee) -> Any:
    if not callee.derived(_is_beyond_xla) and not callee.effects:
        return mlir.lower_fun(core.jaxpr_as_fun(callee.jaxpr))(ctx, *operands)
    compiled = callee.derived(_compile)

    def call(*arrays: Any) -> tuple[Any, ...]:
        with core.eval_context(), jax.enable_x64(callee.x64):
            arguments = map(_from_words, map(np.asarray, arrays), ctx.avals_in)
            return tuple(map(_as_bytes, compiled(*arguments)))

    # The callback's thread may not be in 64-bit mode, where JAX would narrow the results.
    stored = [core.physical_aval(aval) for aval in ctx.avals_out]
    raw = [core.ShapedArray((*aval.shape, aval.dtype.itemsize), np.uint8) for aval in stored]
    results, _, _ = callback.emit_python_callback(
        ctx.replace(avals_out=raw),
        call,
        None,
        list(operands),
        [core.physical_aval(aval) for aval in ctx.avals_in],
        raw,
        has_side_effect=bool(callee.effects),
        returns_token=False,
    )
    decode = mlir.lower_fun(lambda *arrays: list(map(_from_bytes, arrays, ctx.avals_out)))
    return decode(ctx.replace(avals_in=raw), *results)


def _from_words(array: Any, aval: Aval) -> Any:
    return jax.random.wrap_key_data(array, impl=aval.dtype._impl) if is_key(aval.dtype) else array


def _as_bytes(array: Any) -> np.ndarray:
    data = np.asarray(jax.random.key_data(array) if is_key(array.dtype) else array)
    return np.ascontiguousarray(data[..., None]).view(np.uint8)


def _from_bytes(array: Any, aval: Aval) -> Any:
    dtype = core.physical_aval(aval).dtype
    if jnp.issubdtype(dtype, jnp.complexfloating):
        parts = array.view(jnp.finfo(dtype).dtype)
        return lax.complex(parts[..., 0], parts[..., 1])
    return _from_words(array.view(dtype)[..., 0], aval)


opaque_call_p.def_impl(in_its_precision(_run))
mlir.register_lowering(opaque_call_p, in_its_precision(_lower_to_xla), cacheable=False)
