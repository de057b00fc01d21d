"""Forward-mode differentiation, which is JAX's own apart from arrays that change size."""

from collections.abc import Callable, Sequence
from itertools import compress

import jax
from jax import Array

from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value
from barejax.autodiff.linearizing import Activity
from barejax.autodiff.running import trace
from barejax.autodiff.varying_sizes import Sizes
from barejax.core import jax_internals
from barejax.core.jax_internals import ClosedJaxpr, ad, core


def with_tangents(
    jaxpr: ClosedJaxpr, active: Sequence[bool], wanted: Sequence[bool]
) -> ClosedJaxpr:
    """Also takes tangents of the `active` arguments, and also gives those of `wanted` results."""
    both, nonzero = ad.jvp_jaxpr(_sizing_tangents(jaxpr, active), active, wanted)
    kept = [True] * len(nonzero) + list(compress(wanted, nonzero))
    return jax_internals.trace_flat(
        lambda *xs: list(compress(core.jaxpr_as_fun(both)(*xs), kept)), both.in_avals
    )


def _sizing_tangents(jaxpr: ClosedJaxpr, active: Sequence[bool]) -> ClosedJaxpr:
    """Where a constant joins active values in a loop or branch, JAX makes it a zero tangent from
    its type alone. That is of the wrong size if the size varies, so the tangent is supplied."""
    activity = Activity(jaxpr, active)
    program, sizes = activity.block, Sizes(activity.block)
    source = next((param for param in program.params if param in activity.active), None)

    def join(values: list[Value], targets: Sequence[Value], nodes: list[Node]) -> None:
        for k, (value, target) in enumerate(zip(values, targets)):
            joins = target in activity.active and value not in activity.active
            if source and joins and sizes.varies(value.aval.shape):
                values[k] = Value(value.aval)
                nodes.append(Op(_with_zero_tangent(value, sizes), [value, source], [values[k]]))

    def visit(block: Block) -> None:
        original, block.nodes = block.nodes, []
        for node in original:
            for inner in node.blocks:
                visit(inner)
            if isinstance(node, Loop):
                carried = node.body.params[: len(node.initial)]
                join(node.initial, carried, block.nodes)
                join(node.body.results, carried, node.body.nodes)
            elif isinstance(node, Branch):
                for inner in node.blocks:
                    join(inner.results, node.outputs, inner.nodes)
            block.nodes.append(node)

    visit(program)
    return trace(program)


def _with_zero_tangent(value: Value, sizes: Sizes) -> Callable[[Array, Array], list[Array]]:
    @jax.custom_jvp
    def same(x: Array, source: Array) -> list[Array]:
        return [x]

    @same.defjvp
    def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        return [primals[0]], [sizes.zeros(value.aval, sizes.measure(value)[0].apply(primals[0]))]

    return same
