"""Converts a jaxpr to the blocks of `graph`, and helps to walk and re-evaluate jaxprs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from barejax.autodiff.graph import Block, Branch, Constant, Loop, Node, Op, Value
from barejax.autodiff.indexing import as_read_and_write
from barejax.autodiff.substitutions import substitution
from barejax.core import jax_internals, limits, stores
from barejax.core.errors import caller_location
from barejax.core.jax_internals import (
    Atom,
    ClosedJaxpr,
    Equation,
    Jaxpr,
    aval_of,
    convert_element_type,
    core,
    source_info_util,
    x64_enabled,
)

OPAQUE_CALL = "barejax_opaque_call"
# Each time that one of these is bound, it takes the width then in force.
SIZE_READERS = frozenset(("dim_as_value", "dimension_size"))
_CALLS = ("jit", "closed_call", "call", "eval_jaxpr")


class Frame:
    """An interpreter's environment: the array that each variable of a jaxpr holds."""

    def __init__(self, closed: ClosedJaxpr, arguments: Sequence[object]) -> None:
        variables = [*closed.jaxpr.constvars, *closed.jaxpr.invars]
        self._arrays = dict(zip(variables, [*closed.consts, *arguments], strict=True))

    def has(self, atom: Atom) -> bool:
        return isinstance(atom, core.Literal) or atom in self._arrays

    def get(self, atoms: Sequence[Atom]) -> list[Any]:
        return [x.val if isinstance(x, core.Literal) else self._arrays[x] for x in atoms]

    def set(self, equation: Equation, results: Sequence[object]) -> None:
        self._arrays.update(zip(equation.outvars, results, strict=True))


def read(jaxpr: Jaxpr | ClosedJaxpr) -> Block:
    limits.check_operations(limits.count_operations(equations_of(jaxpr)), caller_location())
    params = [Value(aval) for aval in jax_internals.close(jaxpr).in_avals]
    return _block(jaxpr, [], params)


def splice(jaxpr: Jaxpr | ClosedJaxpr, inputs: Sequence[Value], nodes: list[Node]) -> list[Value]:
    """Appends the equations of `jaxpr` to `nodes`, and gives its results."""
    closed = jax_internals.close(jaxpr)
    values = dict(zip(closed.jaxpr.invars, inputs, strict=True))
    for variable, data in zip(closed.jaxpr.constvars, closed.consts):
        values[variable] = Constant(aval_of(variable), data)

    def value(atom: Atom) -> Value:
        return Constant(aval_of(atom), atom.val) if isinstance(atom, core.Literal) else values[atom]

    for equation in closed.jaxpr.eqns:
        outputs = _splice_equation(equation, [value(atom) for atom in equation.invars], nodes)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [value(atom) for atom in closed.jaxpr.outvars]


def called_jaxpr(equation: Equation) -> Jaxpr | ClosedJaxpr:
    """The function that a call, a checkpoint or a custom derivative wraps."""
    return equation.params["call_jaxpr" if "call_jaxpr" in equation.params else "jaxpr"]


def equations_of(jaxpr: Jaxpr | ClosedJaxpr) -> Sequence[Equation]:
    """Of a jaxpr, closed or not."""
    return getattr(jaxpr, "jaxpr", jaxpr).eqns


def all_equations(source: Jaxpr | ClosedJaxpr | Sequence[Equation]) -> Iterator[Equation]:
    """The equations at every depth, apart from the solvers of implicit functions.

    Those of a function come once, however often it is called.
    """
    seen: set[int] = set()

    def visit(equations: Sequence[Equation]) -> Iterator[Equation]:
        seen.add(id(equations))
        for equation in equations:
            yield equation
            parts = core.jaxprs_in_params(equation.params)
            if equation.primitive.name == OPAQUE_CALL:
                parts = iter([equation.params["callee"].jaxpr])
            for inner in parts if equation.primitive.name != "custom_linear_solve" else ():
                if id(equations_of(inner)) not in seen:
                    yield from visit(equations_of(inner))

    return visit(source if isinstance(source, Sequence) else equations_of(source))


def live_equations(
    equations: Sequence[Equation], results: Sequence[Atom]
) -> tuple[list[Equation], set[core.Var]]:
    """Those that have effects or lead to `results`, and the variables that these use."""
    live = {atom for atom in results if isinstance(atom, core.Var)}
    kept = []
    for equation in reversed(equations):
        if equation.effects or not live.isdisjoint(equation.outvars):
            kept.append(equation)
            live.update(atom for atom in equation.invars if isinstance(atom, core.Var))
    return kept[::-1], live


def is_wider_than_set(jaxpr: ClosedJaxpr) -> bool:
    """Whether a function with `x64=True` has been inlined into a program of 32 bits."""
    if x64_enabled():
        return False
    made = (variable.aval for equation in all_equations(jaxpr) for variable in equation.outvars)
    return any(getattr(aval, "dtype", None) in jax_internals.WIDE_DTYPES for aval in made)


def in_precision_of(jaxpr: ClosedJaxpr) -> AbstractContextManager[object]:
    """A context in which the equations of `jaxpr` can be traced again."""
    return jax.enable_x64(x64_enabled() or is_wider_than_set(jaxpr))


def at(equation: Equation | None) -> AbstractContextManager[object]:
    """A context in which new equations are put down to the line of `equation`."""
    return source_info_util.user_context(equation.source_info.traceback if equation else None)


def rebind(equation: Equation, *operands: object, **changes: object) -> Sequence[Array]:
    """Applies the equation's primitive to other operands."""
    primitive = equation.primitive
    with at(equation), equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params | changes))
        if primitive.name in SIZE_READERS:
            # By way of a strong type, since JAX would drop a conversion that changes nothing now.
            aval = aval_of(equation.outvars[0])
            strong = convert_element_type(results, aval.dtype, False)
            results = convert_element_type(strong, aval.dtype, aval.weak_type)
    return results if primitive.multiple_results else [results]


def with_bodies(
    equation: Equation, change: Callable[[ClosedJaxpr], ClosedJaxpr]
) -> dict[str, object]:
    """The parameters of a call, loop or branch that are its bodies, each after `change`."""
    params = equation.params
    if equation.primitive.name not in ("jit", "scan", "while", "cond"):
        return {}
    if "branches" in params:
        return {"branches": tuple(map(change, params["branches"]))}
    names = ("jaxpr", "cond_jaxpr", "body_jaxpr")
    return {name: change(params[name]) for name in names if name in params}


def _block(jaxpr: Jaxpr | ClosedJaxpr, outer: Sequence[Value], params: list[Value]) -> Block:
    block = Block(params)
    block.results = splice(jaxpr, [*outer, *params], block.nodes)
    return block


def _splice_equation(equation: Equation, inputs: list[Value], nodes: list[Node]) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return splice(called_jaxpr(equation), inputs, nodes)
    if name == OPAQUE_CALL:
        return splice(params["callee"].for_derivatives, inputs, nodes)
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
        instead: Callable[..., object] | None = partial(_lanes, **params)
    else:
        instead = (
            substitution(equation) or stores.plain_form(equation) or as_read_and_write(equation)
        )
    if instead:
        with at(equation):
            traced = jax_internals.trace_flat(instead, [x.aval for x in inputs])
        return splice(traced, inputs, nodes)
    outputs = [Value(aval_of(variable)) for variable in equation.outvars]
    if name == "cond" and params.get("branches_platforms") is None:
        blocks = [_block(branch, inputs[1:], []) for branch in params["branches"]]
        nodes.append(Branch(inputs[0], blocks, outputs, equation))
    elif name == "while":
        nodes.append(_while(equation, inputs, outputs))
    elif name == "scan":
        nodes.append(_scan(equation, inputs, outputs))
    else:
        nodes.append(Op(partial(rebind, equation), inputs, outputs, equation))
    return list(outputs)


def _while(equation: Equation, inputs: list[Value], outputs: list[Value]) -> Loop:
    params = equation.params
    middle = params["cond_nconsts"]
    end = middle + params["body_nconsts"]
    state = [Value(aval) for aval in params["body_jaxpr"].in_avals[end - middle :]]
    body = _block(params["body_jaxpr"], inputs[middle:end], state)
    test = _block(params["cond_jaxpr"], [*inputs[:middle], *state], [])
    return Loop(inputs[end:], [], body, outputs, equation, test)


def _scan(equation: Equation, inputs: list[Value], outputs: list[Value]) -> Loop:
    params = equation.params
    consts, carries = jax_internals.scan_arity(params)
    state = [Value(aval) for aval in params["jaxpr"].in_avals[consts:]]
    body = _block(params["jaxpr"], inputs[:consts], state)
    initial, scanned = inputs[consts : consts + carries], inputs[consts + carries :]
    return Loop(
        initial, scanned, body, outputs, equation, None, params["length"], params["reverse"]
    )


def _lanes(
    *operands: Array,
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Array]:
    """A loop that `vmap` has batched, with one condition in place of one for each lane.

    A finished lane goes on repeating its last iteration, where the derivative is known to be
    finite.
    """
    end = cond_nconsts + body_nconsts
    test = partial(core.jaxpr_as_fun(cond_jaxpr), *operands[:cond_nconsts])
    body = partial(core.jaxpr_as_fun(body_jaxpr), *operands[cond_nconsts:end])

    def choose(running: Array, new: Sequence[Array], old: Sequence[Array]) -> list[Array]:
        axes = range(running.ndim)
        return [
            lax.select(lax.broadcast_in_dim(running, jnp.shape(x), axes), x, y)
            for x, y in zip(new, old)
        ]

    def iteration(
        carry: tuple[Array, list[Array], list[Array]],
    ) -> tuple[Array, list[Array], list[Array]]:
        running, state, last = carry
        last = choose(running, state, lax.stop_gradient(last))
        state = choose(running, body(*last), state)
        return test(*state)[0], state, last

    state = list(operands[end:])
    return lax.while_loop(lambda carry: carry[0].any(), iteration, (test(*state)[0], state, state))[
        1
    ]
