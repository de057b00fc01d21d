"""Stores activations with their channels last, where a dot-product unit can then take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.pipeline.firmware.kernels import kernel_of, kernels_in, readers, rewrite_kernel
from barejax.pipeline.firmware.line_buffers import Layer, blank, layer_of
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import dot_products
from barejax.pipeline.kernel.expression import Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import write_fresh, write_windows

_T = TypeVar("_T")


def put_channels_last(function: ir.Operation, target: Target) -> None:
    shapes = Shapes(function)
    for operation, kernel in kernels_in(function, shapes):
        dot = dot_products.find_dot_product(kernel, target)
        for factor in dot.factors if dot else ():
            if dot and not dot_products.fills_steps(dot, factor, kernel, shapes.address):
                found = _channels(factor.load, kernel, dot.depth)
                if found and _transpose(factor.load.source, *found, operation, kernel, shapes):
                    break


def _channels(access: Load, kernel: Kernel, depth: int) -> tuple[int, Axis] | None:
    """The array's longest dimension that the sum runs along, and the axis for it."""
    summed = [(k, x.atom) for k, x in enumerate(access.indices) if x.atom in kernel.reduced]
    long = [(k, x) for k, x in summed if isinstance(x, Axis) and x.extent.estimate() >= depth]
    return max(long, key=lambda pair: pair[1].extent.estimate(), default=None)


def _last(items: Sequence[_T], position: int) -> list[_T]:
    return [*items[:position], *items[position + 1 :], items[position]]


def _transpose(
    array: ir.Value,
    dimension: int,
    channel: Axis,
    product: ir.Operation,
    kernel: Kernel,
    shapes: Shapes,
) -> bool:
    """Has the kernel that makes `array` write it transposed, if only kernels read it."""
    maker = traversal.producer(array)
    layer = maker and layer_of(maker, shapes)
    others = [user for user in readers(array) if user != product]
    if not (maker and layer) or not all(kernel_of(user, shapes) for user in others):
        return False
    with ir.InsertionPoint(maker), maker.location:
        transposed = _write_transposed(layer, dimension, shapes)

    def moved(access: Load) -> Node:
        if access.source != array:
            return access
        return load(transposed, _last(access.indices, dimension), access.guard)

    reordered = replace(kernel, axes=tuple(_last(kernel.axes, kernel.axes.index(channel))))
    rewrite_kernel(product, reordered.rewritten({}, moved), shapes)
    for user in others:
        if (own := kernel_of(user, shapes)) is not None:
            rewrite_kernel(user, own.rewritten({}, moved), shapes)
    return True


def _write_transposed(layer: Layer, dimension: int, shapes: Shapes) -> ir.Value:
    (target,) = layer.kernel.targets
    indices = _last(target.indices, dimension)
    axes = (*(x.atom for x in indices if isinstance(x.atom, Axis)), *layer.kernel.reduced)
    kernel = replace(layer.kernel, axes=axes, targets=(Load(None, indices, target.type),))
    if layer.filler is None:
        return write_fresh(kernel, shapes)[0]
    border = blank(layer, _last(layer.array.type.shape, dimension))
    offsets = list(map(Index.of, _last(layer.margins, dimension)))
    return write_windows(kernel, [border], [offsets], shapes)[0]
