"""Prepares a kernel for vector code: flat addresses, real numbers only, and few loops."""

import itertools
from dataclasses import replace
from typing import Any

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir.markers import IN_ORDER
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Accumulator, Apply, Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.vectorize.layouts import Layouts


def flatten(kernel: Kernel, layouts: Layouts) -> Kernel:
    targets: Any = expression.rewrite(kernel.targets, {}, layouts.flat)
    kernel = replace(kernel.rewritten({}, layouts.flat), targets=tuple(targets))
    kernel = _without_complex(kernel)
    while (merged := _merge_two_axes(kernel)) is not None:
        kernel = merged
    return kernel


def _merge_two_axes(kernel: Kernel) -> Kernel | None:
    nodes = expression.postorder([*kernel.roots, *kernel.targets])
    indices = [node for node in nodes if isinstance(node, Index) and node.axes]
    pairs = [*itertools.pairwise(kernel.parallel), *itertools.pairwise(kernel.reduced)]
    for outer, inner in reversed(pairs):
        slopes = ((index.slope(outer), index.slope(inner)) for index in indices)
        if all(not step.axes and jump == step * inner.extent for jump, step in slopes):
            both = Axis(outer.extent * inner.extent, inner.reduced)
            axes = [both if axis is inner else axis for axis in kernel.axes if axis is not outer]
            return kernel.over(axes, {outer: ZERO, inner: both})
    return None


def _is_complex(node: Node) -> bool:
    return isinstance(node.type, ir.ComplexType)


def _without_complex(kernel: Kernel) -> Kernel:
    """A complex array is a real one of twice the length."""
    nodes = expression.postorder([*kernel.roots, *kernel.targets, *kernel.accumulators])
    if not any(map(_is_complex, nodes)):
        return kernel
    parts: dict[Node, tuple[Any, ...]] = {}
    for node in nodes:
        operands = [parts[operand] for operand in node.operands]
        if _is_complex(node):
            parts[node] = _split(node, operands)
        elif isinstance(node, Apply) and node.name in ("complex.re", "complex.im"):
            parts[node] = (operands[0][node.name == "complex.im"],)
        else:
            parts[node] = (node.rebuilt([part for (part,) in operands]),)

    def spread(items: tuple[Node, ...]) -> tuple[Any, ...]:
        return tuple(part for item in items for part in parts[item])

    lists = (kernel.targets, kernel.values, kernel.accumulators, kernel.initial)
    targets, values, accumulators, initial = map(spread, lists)
    return replace(
        kernel, targets=targets, values=values, accumulators=accumulators, initial=initial
    )


def _split(node: Any, operands: list[tuple[Any, ...]]) -> tuple[Node, Node]:
    real = node.type.element_type

    marks = {k: x for k, x in (getattr(node, "attributes", None) or {}).items() if k == IN_ORDER}

    def apply(name: str, *arguments: Node, **attributes: ir.Attribute) -> Node:
        return Apply(name, arguments, real, marks | attributes, getattr(node, "location", None))

    if isinstance(node, Accumulator):
        return Accumulator(real, node.axes), Accumulator(real, node.axes)
    if isinstance(node, Load):
        start, guard = Index.of(operands[0][0]) * 2, operands[1][0] if node.guard else None
        return Load(node.source, [start], real, guard), Load(node.source, [start + 1], real, guard)
    if not isinstance(node, Apply):
        return apply("complex.re", node), apply("complex.im", node)
    if node.name == "complex.create":
        return operands[0][0], operands[1][0]
    (a, b), (c, d) = operands[-2:]
    if node.name == "arith.select":
        return apply(node.name, *operands[0], a, c), apply(node.name, *operands[0], b, d)
    if node.name == "complex.mul":
        ac, bd, ad, bc = (apply("arith.mulf", *pair) for pair in ((a, c), (b, d), (a, d), (b, c)))
        fused = {"fastmath": ops.fastmath("contract")}
        return apply("arith.subf", ac, bd, **fused), apply("arith.addf", ad, bc, **fused)
    name = {"complex.add": "arith.addf", "complex.sub": "arith.subf"}[node.name]
    return apply(name, a, c), apply(name, b, d)
