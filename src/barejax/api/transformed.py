"""A compiled function under JAX's transformations, outside any other compiled function.

There it is a region: compiled by us when JAX runs it at once, and part of XLA's program under
`jax.jit`. What XLA cannot run, such as a tape of unknown length, it calls back for.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.api.arguments import Structure
from barejax.api.options import JitOptions
from barejax.capture import capture, inline
from barejax.capture.state import session
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Aval, ad, callback, core, mlir
from barejax.runtime import forms
from barejax.runtime.values import is_key
from barejax.transforms.differentiable import entry
from barejax.transforms.differentiable.reading import all_equations
from barejax.transforms.differentiable.region import Function, Program, in_its_precision, region_p
from barejax.transforms.differentiable.varying_sizes import data_sized_results


def is_capturing() -> bool:
    running = session.active()
    return running is not None and not running.plain


def inline_in_capture(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: JitOptions
) -> Any:
    """A library may have applied the transformation, where capture does not see it."""

    def inlined(*args: Any, **kwargs: Any) -> Any:
        return inline(fn, args, kwargs, options.capture, options.checks)

    differentiating = any(isinstance(t, ad.JVPTrace | ad.LinearizeTrace) for t in _traces())
    return (entry.differentiable(inlined) if differentiating else inlined)(*args, **kwargs)


class Transformed:
    """Serves the calls on tracers that have one structure."""

    def __init__(self, fn: Callable[..., Any], options: JitOptions, structure: Structure) -> None:
        self._fn, self._options, self._structure = fn, options, structure
        self._traced: dict[Hashable, tuple[Function, Any]] = {}

    def call(self, leaves: Sequence[Any]) -> Any:
        avals = [self._type(place, leaf) for place, leaf in enumerate(leaves)]
        arguments = [_as_type(leaf, aval) for leaf, aval in zip(leaves, avals)]
        key = (jax_internals.config.trace_context(), *avals)
        if key in self._traced:
            function, tree = self._traced[key]
        else:
            function, tree, tracers = self._trace(avals)
            if not tracers:
                self._traced[key] = function, tree
            arguments = [*tracers, *arguments]
        if function.derived(_is_whole) and (_runs_at_once() or function.derived(_needs_region)):
            results = function(*arguments)
        else:
            results = entry.run_sealed(function.jaxpr, arguments, None)
        return tree.unflatten(results[: tree.num_leaves])

    def _type(self, place: int, leaf: Any) -> Aval:
        if isinstance(leaf, core.Tracer):
            return jax.typeof(leaf)
        return forms.type_of(leaf, lambda: self._structure.name(place))

    def _trace(self, avals: Sequence[Aval]) -> tuple[Function, Any, list[Any]]:
        """Also gives what the function closes over, if a tracer is among that."""
        options = self._options
        with jax.disable_jit(False), entry.differentiating():
            found = capture(
                self._fn, avals, self._structure.unflatten, options.capture, options.checks
            )
        jaxpr, consts = found.jaxpr, []
        if any(isinstance(const, core.Tracer) for const in jaxpr.consts):
            jaxpr, consts = entry.opened(jaxpr), list(jaxpr.consts)
        if data_sized_results(jaxpr):
            raise CompileError(
                f"JAX cannot transform `{found.name}`: the size of a result depends on the data",
                found.location,
                "Apply the JAX transformation inside a function that barejax compiles.",
            )
        return Function(jaxpr), found.result_tree, consts


def _as_type(leaf: Any, aval: Aval) -> Any:
    return leaf if isinstance(leaf, jax.Array) or aval.weak_type else np.asarray(leaf, aval.dtype)


def _traces() -> Iterator[Any]:
    """The transformations in force, from the innermost to the one that stages or runs the code."""
    trace = core.trace_ctx.trace
    while trace is not None:
        yield trace
        trace = None if _is_staging(trace) else getattr(trace, "parent_trace", None)


def _is_staging(trace: Any) -> bool:
    return isinstance(trace, jax_internals.partial_eval.DynamicJaxprTrace)


def _runs_at_once() -> bool:
    return not any(map(_is_staging, _traces()))


def _is_whole(program: Program) -> bool:
    return entry.can_be_region(program.jaxpr)


def _needs_region(program: Program) -> bool:
    return _is_beyond_xla(program) or any(map(entry.has_control, all_equations(program.jaxpr)))


def _is_beyond_xla(program: Program) -> bool:
    return any(name.startswith("barejax_") for name in program.primitives - {region_p.name})


def _compile(program: Program) -> Callable[..., Sequence[Any]]:
    from barejax.api.jit import jit

    def region(*arguments: Any) -> Sequence[Any]:
        return program(*arguments)

    return jit(region, capture="trace", shapes="static", x64=program.x64)


def _run(*arguments: Any, program: Program) -> list[Any]:
    with core.eval_context():
        # A Python number takes the type that it was traced with.
        typed = [
            x if isinstance(x, jax.Array) else np.asarray(x, aval.dtype)
            for x, aval in zip(arguments, program.in_avals)
        ]
        results = program.derived(_compile)(*typed)
    return [jnp.asarray(result) for result in results]


def _lower_to_xla(ctx: Any, *operands: Any, program: Program) -> Any:
    if not program.derived(_is_beyond_xla) and not program.effects:
        return mlir.lower_fun(core.jaxpr_as_fun(program.jaxpr))(ctx, *operands)
    compiled = program.derived(_compile)

    def call(*arrays: Any) -> tuple[Any, ...]:
        with core.eval_context(), jax.enable_x64(program.x64):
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
        has_side_effect=bool(program.effects),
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


region_p.def_impl(in_its_precision(_run))
mlir.register_lowering(region_p, in_its_precision(_lower_to_xla), cacheable=False)
