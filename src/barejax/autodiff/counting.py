"""Finds what follows from the number of an iteration, and so needs no room on a tape."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array, lax

from barejax.autodiff import saving
from barejax.autodiff.graph import Block, Constant, Loop, Node, Op, Value, alias, makers
from barejax.autodiff.reading import at, splice
from barejax.autodiff.running import index
from barejax.core import jax_internals


def conjuncts(test: Block) -> list[Value]:
    """The flags that are all true exactly where `test` is."""
    made, found, pending = makers(test), [], list(test.results)
    for flag in pending:
        op = made.get(flag)
        is_same = op and op.name == "convert_element_type" and op.inputs[0].aval.dtype == bool
        if op and (is_same or op.name == "and"):
            pending += op.inputs
        else:
            found.append(flag)
    return found


def inductions(loop: Loop, number: Value) -> list[Op]:
    """Ops that make the carried values which stay the same or step evenly, from the `number` of
    iterations so far."""
    ops: list[Node] = []
    for slot, (param, initial) in enumerate(zip(loop.body.params, loop.initial)):
        if loop.body.results[slot] is param:
            ops.append(alias(initial, param))
        elif step := _step(loop, slot):
            _define(param, _advanced(step[0]), [initial, step[1], number], loop, ops)
    return [op for op in ops if isinstance(op, Op)]


def trip_count(loop: Loop, count: Value) -> list[Node]:
    """Nodes that find it before the loop, if that is a `while` which only counts up to a limit."""
    assert loop.test
    made, params = makers(loop.test), loop.body.params
    flags = [x for x in conjuncts(loop.test) if x in params]
    tests = [made.get(x) for x in conjuncts(loop.test) if x not in params]
    if len(tests) != 1 or tests[0] is None or tests[0].name != "lt":
        return []
    counter, limit = tests[0].inputs
    step = _step(loop, params.index(counter)) if counter in params else None
    are_kept = all(_is(loop.body.results[params.index(flag)], True) for flag in flags)
    if not (step and step[0] == 1 and _is(step[1], 1) and are_kept) or limit in (*params, *made):
        return []

    def counted(start: Array, stop: Array, *go: Array) -> Array:
        count = index(lax.max(start, stop) - start)
        for flag in go:
            count = lax.select(flag, count, index(0))
        return count

    nodes: list[Node] = []
    start, *first_flags = (loop.initial[params.index(x)] for x in (counter, *flags))
    _define(count, counted, [start, limit, *first_flags], loop, nodes)
    return nodes


def _is(value: Value, number: int) -> bool:
    is_number = isinstance(value, Constant) and isinstance(
        value.data, int | np.ndarray | np.generic
    )
    return is_number and not value.aval.shape and bool(value.data == number)  # type: ignore[attr-defined]


def _step(loop: Loop, slot: int) -> tuple[int, Value] | None:
    """The sign and the fixed amount by which a carried integer moves in each iteration."""
    body = loop.body
    param, op = body.params[slot], makers(body).get(body.results[slot])
    if (
        op is None
        or op.name not in ("add", "sub")
        or param.aval.shape
        or not saving.is_integer(param)
    ):
        return None
    inside = {*body.params, *(value for node in body.nodes for value in node.outputs)}
    moved, amount = op.inputs
    return (
        (1 if op.name == "add" else -1, amount) if moved is param and amount not in inside else None
    )


def _advanced(sign: int) -> Callable[[Array, Array, Array], Array]:
    def formula(start: Array, amount: Array, number: Array) -> Array:
        with jax.enable_x64(True):  # A Python integer has 64 bits in either mode.
            distance = lax.mul(amount, lax.convert_element_type(number, amount.dtype))
            return (lax.add if sign > 0 else lax.sub)(start, distance)

    return formula


def _define(
    name: Value,
    formula: Callable[..., Array],
    inputs: Sequence[Value],
    loop: Loop,
    nodes: list[Node],
) -> None:
    with at(loop.equation):
        jaxpr = jax_internals.trace_flat(lambda *xs: [formula(*xs)], [x.aval for x in inputs])
    (result,) = splice(jaxpr, inputs, nodes)
    nodes.append(alias(result, name))
