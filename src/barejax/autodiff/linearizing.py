"""Activity analysis, and the linearization of single ops by JAX's own rules."""

import functools
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import jax.numpy as jnp
import numpy as np

from barejax.autodiff import indexing
from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value, alias, is_detached
from barejax.autodiff.pruning import Dependence, pruned
from barejax.autodiff.reading import read, splice
from barejax.autodiff.running import trace
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr, ad, core


@dataclass(frozen=True)
class Linearized:
    """One op, split into a forward part and a linear map of tangents."""

    forward: ClosedJaxpr  # Gives the op's outputs, and then residuals.
    tangent: ClosedJaxpr  # From the residuals and the inputs' tangents to the outputs' tangents.
    tangents_start: int  # How many of the residuals go before the tangents.
    active_outputs: Sequence[bool]


CUSTOM_RULES = ("custom_jvp_call", "custom_vjp_call")

# One function is analysed for each of its derivatives, and linearizing is most of that work.
_LINEARIZED: weakref.WeakKeyDictionary[ClosedJaxpr, dict[Hashable, Linearized]] = (
    weakref.WeakKeyDictionary()
)


class Activity:
    """Finds the values that need a derivative.

    A value is *active* if it depends on a differentiated input, and so has a tangent. It is also
    *useful* if a result depends on it, and only then has a cotangent.
    """

    def __init__(
        self, jaxpr: ClosedJaxpr, active: Iterable[bool], block: Block | None = None
    ) -> None:
        """`block` is what has been made of `jaxpr`, if it has been read already."""
        self.block = block or read(jaxpr)
        self._linearized = _LINEARIZED.setdefault(jaxpr, {})
        self.active = set(filter(is_inexact, compress(self.block.params, active)))
        self._spread(self.block.nodes)

    def useful(self, results: Iterable[Value]) -> set[Value]:
        found = Dependence(self.block).of(
            results, lambda item: not isinstance(item, Value) or item in self.active
        )
        return {item for item in found if isinstance(item, Value)}

    def linearized(self, op: Op, fixed: Value | None = None) -> Linearized:
        active = tuple(value in self.active and value is not fixed for value in op.inputs)
        avals = tuple(value.aval for value in op.inputs)
        assert op.equation is not None
        key: Hashable = (op.equation.primitive, *op.params.items(), avals, active)
        try:
            hash(key)
        except TypeError:
            key = (op.equation, avals, active)
        if key not in self._linearized:
            jaxpr = jax_internals.trace_flat(op.apply, avals)
            try:
                forward, _, outputs, leading, tangent = ad.linearize_jaxpr(
                    jaxpr, active, allow_fwds=False, is_vjp=True
                )
            except core.InconclusiveDimensionOperation as error:
                raise CompileError(
                    f"JAX's derivative of `{op.name}` needs a fixed size",
                    jax_internals.equation_location(op.equation),
                    "Give that axis a fixed size, or write this step as a loop.",
                ) from error
            self._linearized[key] = Linearized(forward, tangent, len(leading), outputs)
        return self._linearized[key]

    def by_rules(self, nodes: Iterable[Node]) -> list[Node]:
        """`nodes` as they run when differentiated: a custom rule stands in for its function."""
        found: list[Node] = []
        for node in nodes:
            if isinstance(node, Loop):
                found.append(replace(node, body=self._block_by_rules(node.body)))
            elif isinstance(node, Branch):
                found.append(replace(node, blocks=list(map(self._block_by_rules, node.blocks))))
            elif self.active.isdisjoint(node.inputs) or not any(map(is_inexact, node.outputs)):
                found.append(node)
            elif node.name in CUSTOM_RULES:
                self.forward(node, found)
            elif is_checkpoint(node):
                inner = forward_by_rules(node.params["jaxpr"], self._mask(node.inputs))
                found += map(alias, splice(inner, node.inputs, found), node.outputs)
            else:
                found.append(node)
        return found

    def forward(self, op: Op, nodes: list[Node], fixed: Value | None = None) -> list[Value]:
        """Appends to `nodes` the forward part of `op`, and gives its residuals."""
        results = splice(self.linearized(op, fixed).forward, op.inputs, nodes)
        nodes += map(alias, results, op.outputs)
        return results[len(op.outputs) :]

    def _block_by_rules(self, block: Block) -> Block:
        return replace(block, nodes=self.by_rules(block.nodes))

    def _mask(self, values: Iterable[Value]) -> tuple[bool, ...]:
        return tuple(value in self.active for value in values)

    def _spread(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if isinstance(node, Loop):
                self._spread_loop(node)
            elif isinstance(node, Branch):
                for block in node.blocks:
                    self._spread(block.nodes)
                    self._copy(block.results, node.outputs)
            elif not self.active.isdisjoint(node.inputs) and any(map(is_inexact, node.outputs)):
                flags = self._active_outputs(node)
                self.active.update(
                    value for value, flag in zip(node.outputs, flags) if flag and is_inexact(value)
                )

    def _active_outputs(self, op: Op) -> Sequence[bool]:
        if is_detached(op):
            return [False]
        if indexing.read_rule(op) or indexing.write_rule(op):
            return [True]
        if is_checkpoint(op):
            return active_results(op.params["jaxpr"], self._mask(op.inputs))
        return self.linearized(op).active_outputs

    def _spread_loop(self, loop: Loop) -> None:
        body, carries = loop.body, len(loop.initial)
        self._copy(loop.inputs, body.params)
        known = -1
        while known != len(self.active):
            known = len(self.active)
            self._spread(body.nodes)
            self._copy(body.results[:carries], body.params)
        self._copy([*body.params[:carries], *body.results[carries:]], loop.outputs)

    def _copy(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        self.active.update([new for old, new in zip(sources, targets) if old in self.active])


def active_results(jaxpr: ClosedJaxpr, active: Sequence[bool]) -> list[bool]:
    activity = Activity(jaxpr, active)
    return [result in activity.active for result in activity.block.results]


def forward_by_rules(jaxpr: ClosedJaxpr, active: Sequence[bool]) -> ClosedJaxpr:
    activity = Activity(jaxpr, active)
    block = replace(activity.block, nodes=activity.by_rules(activity.block.nodes))
    return trace(pruned(block, block.results))


def is_checkpoint(op: Op) -> bool:
    return op.name == "remat2"


def is_inexact(value: Value) -> bool:
    return _is_inexact_type(value.aval.dtype)


@functools.cache
def _is_inexact_type(dtype: np.dtype) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))
