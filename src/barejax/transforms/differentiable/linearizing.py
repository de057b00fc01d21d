"""Finds the values that carry a derivative, and splits each op among them by JAX's own rules."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from barejax.core import jax_internals
from barejax.core.jax_internals import ClosedJaxpr, ad
from barejax.transforms.differentiable import indexing
from barejax.transforms.differentiable.graph import Block, Branch, Loop, Node, Op, Value
from barejax.transforms.differentiable.pruning import Dependence
from barejax.transforms.differentiable.reading import read


@dataclass(frozen=True)
class Linearized:
    forward: ClosedJaxpr  # Gives the op's outputs, and then residuals.
    tangent: ClosedJaxpr  # From the residuals and the inputs' tangents to the outputs' tangents.
    tangents_start: int  # How many of the residuals go before the tangents.
    varied_outputs: Sequence[bool]


class Activity:
    """A value is varied if it depends on an input, and active if a result also depends on it."""

    def __init__(self, block: Block, inputs: Iterable[Value]) -> None:
        self._block = block
        self._linearized: dict[Any, Linearized] = {}
        self.varied = set(filter(_is_inexact, inputs))
        self._spread(block.nodes)

    def active(self, results: Iterable[Value]) -> set[Value]:
        found = Dependence(self._block).of(
            results, lambda item: not isinstance(item, Value) or item in self.varied
        )
        return {item for item in found if isinstance(item, Value)}

    def linearized(self, op: Op) -> Linearized:
        varied = tuple(value in self.varied for value in op.inputs)
        avals = tuple(value.aval for value in op.inputs)
        key: Any = (op.equation.primitive, *op.equation.params.items(), avals, varied)
        try:
            hash(key)
        except TypeError:
            key = (op, varied)
        if key not in self._linearized:
            jaxpr = jax_internals.trace_flat(op.apply, avals)
            forward, _, outputs, leading, tangent = ad.linearize_jaxpr(
                jaxpr, varied, allow_fwds=False, is_vjp=True
            )
            self._linearized[key] = Linearized(forward, tangent, len(leading), outputs)
        return self._linearized[key]

    def _spread(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if isinstance(node, Loop):
                self._spread_loop(node)
            elif isinstance(node, Branch):
                for block in node.blocks:
                    self._spread(block.nodes)
                    self._copy(block.results, node.outputs)
            elif not self.varied.isdisjoint(node.inputs) and any(map(_is_inexact, node.outputs)):
                flags = self._varied_outputs(node)
                self.varied.update(
                    value for value, flag in zip(node.outputs, flags) if flag and _is_inexact(value)
                )

    def _varied_outputs(self, op: Op) -> Sequence[bool]:
        if indexing.read_rule(op) or indexing.write_rule(op):
            return [True]
        if is_checkpoint(op):
            return varied_results(op.equation.params["jaxpr"], [x in self.varied for x in op.inputs])
        return self.linearized(op).varied_outputs

    def _spread_loop(self, loop: Loop) -> None:
        body, carries = loop.body, len(loop.initial)
        self._copy(loop.inputs, body.params)
        known = -1
        while known != len(self.varied):
            known = len(self.varied)
            self._spread(body.nodes)
            self._copy(body.results[:carries], body.params)
        self._copy([*body.params[:carries], *body.results[carries:]], loop.outputs)

    def _copy(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        self.varied.update([new for old, new in zip(sources, targets) if old in self.varied])


def varied_results(jaxpr: ClosedJaxpr, varied: Sequence[bool]) -> list[bool]:
    block = read(jaxpr)
    activity = Activity(block, [param for param, flag in zip(block.params, varied) if flag])
    return [result in activity.varied for result in block.results]


def is_checkpoint(op: Op) -> bool:
    return op.name == "remat2"


def _is_inexact(value: Value) -> bool:
    return _is_inexact_type(value.aval.dtype)


@functools.cache
def _is_inexact_type(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))
