"""Traces a function into blocks that hold no calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from barejax.autodiff.graph import Block, Node, Op, binds_size, walk
from barejax.autodiff.pruning import REPORTS, pruned
from barejax.autodiff.reading import OPAQUE_CALL, Frame, in_precision_of, read, rebind, with_bodies
from barejax.capture.state.outer import Caller
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError
from barejax.core.jax_internals import (
    ClosedJaxpr,
    Equation,
    close,
    equation_location,
    of_plain_arrays,
    trace_flat,
)
from barejax.core.semantics import Semantics
from barejax.core.user_code import is_project_file
from barejax.jitted.function import Jitted, definition
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.environment import Call, Environment
from barejax.jitted.outer.environments import Environments
from barejax.quantization.blocks import Copier, location
from barejax.quantization.samples import Samples
from barejax.runtime import forms

_CALLS = frozenset(
    (
        *("jit", "call", "closed_call", "eval_jaxpr", "composite", "remat2", OPAQUE_CALL),
        *("custom_jvp_call", "custom_vjp_call", "custom_vmap_call"),
    )
)
_BODIES = "jaxpr", "call_jaxpr", "call", "callee"
_IDENTITIES = frozenset(
    ("copy", "stop_gradient", "name", "stage", "device_put", "sharding_constraint")
)
_APART = "Quantise the part that only computes, and call the result from this function."


def capture(fn: Callable[..., object], samples: Samples) -> Captured:
    """Traces `fn` as `barejax.jit` does, with all that it closes over as constants."""
    fn, options = definition(fn) if isinstance(fn, Jitted) else (fn, JitOptions())
    if options.static_argnums or options.static_argnames:
        raise ArgumentError(
            "a static argument has no samples",
            remedy="Close over its value: `lambda x: fn(x, value)`.",
        )
    if options.semantics == "auto":
        options = replace(options, semantics="jax")
    leaves = next(iter(samples))
    call = Call(fn, samples.structure, (*leaves, samples.tree.unflatten(leaves)))

    def attempt(environment: Environment, _: None, semantics: Semantics) -> Captured:
        avals = environment.each(forms.type_of, call)
        with jax.disable_jit(False):
            return environment.capture(call, avals, options.capture, semantics)

    found = Environments(options, Caller.JAX, lambda _: None).run(call, attempt)
    if found.updated_inputs or len(found.jaxpr.in_avals) != len(leaves):
        changed = [samples.names[k] for k in found.updated_inputs if k < len(leaves)]
        what = changed[0] if changed else "a value outside it"
        raise CompileError(f"the function changes {what} in place", found.location, _APART)
    return found


def as_block(captured: Captured) -> Block:
    with in_precision_of(captured.jaxpr):
        jaxpr = _without_calls(of_plain_arrays(captured.jaxpr), None)
        block = Copier(_without_identity).block(read(jaxpr))
    for node in walk(block.nodes):
        effects = node.equation.effects if isinstance(node, Op) and node.equation else ()
        if not binds_size(node) and not all(isinstance(x, REPORTS) for x in effects):
            cause = "a function with this side effect cannot be quantised"
            raise CompileError(cause, location(node), _APART)
    return pruned(block, block.results)


def _without_calls(closed: ClosedJaxpr, caller: Equation | None) -> ClosedJaxpr:
    return trace_flat(lambda *arguments: _inline(closed, arguments, caller), closed.in_avals)


def _inline(closed: ClosedJaxpr, arguments: Sequence[object], caller: Equation | None) -> list[Any]:
    frame = Frame(closed, arguments)
    for equation in closed.jaxpr.eqns:
        # The traceback of an equation in a function or a loop ends there, maybe in a library.
        if caller is not None and _ownership(caller) > _ownership(equation):
            equation = equation.replace(source_info=caller.source_info)
        operands, name = frame.get(equation.invars), equation.primitive.name
        if name in _CALLS:
            params = equation.params
            (called,) = (params[key] for key in _BODIES if key in params)
            jaxpr = close(called.jaxpr if name == OPAQUE_CALL else called)
            frame.set(equation, _inline(jaxpr, operands, equation))
        else:
            bodies = with_bodies(equation, partial(_without_calls, caller=equation))
            frame.set(equation, rebind(equation, *operands, **bodies))
    return frame.get(closed.jaxpr.outvars)


def _ownership(equation: Equation) -> int:
    """2 for a line of the user's, 1 for one of a library's, and 0 for none."""
    where = equation_location(equation)
    return 1 + is_project_file(where.file) if where else 0


def _without_identity(node: Node) -> Block | None:
    if not isinstance(node, Op):
        return None
    is_cast = node.name == "convert_element_type"
    is_idle = is_cast and node.inputs[0].aval.dtype == node.outputs[0].aval.dtype
    return Block(results=node.inputs) if is_idle or node.name in _IDENTITIES else None
