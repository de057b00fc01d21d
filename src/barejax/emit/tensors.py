"""Builders for tensor and linalg operations, whose sizes mix ints and run-time values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from barejax.emit import ops, types
from barejax.mlir import ir

Size: TypeAlias = int | ir.Value
Sizes = Sequence[Size]


def dynamic(sizes: Sizes) -> list[ir.Value]:
    return [size for size in sizes if isinstance(size, ir.Value)]


def static(sizes: Sizes) -> ir.Attribute:
    return ir.DenseI64ArrayAttr.get(
        [types.DYNAMIC if isinstance(size, ir.Value) else int(size) for size in sizes]
    )


def mixed(static_sizes: Any, run_time: Sequence[ir.Value]) -> list[Size]:
    """The inverse of `static` and `dynamic`."""
    rest = iter(run_time)
    return [next(rest) if size == types.DYNAMIC else size for size in static_sizes]


def empty(shape: Sizes, element: ir.Type) -> ir.Value:
    return ops.value("tensor.empty", dynamic(shape), types.tensor(shape, element))


def extract(source: ir.Value, indices: Sizes) -> ir.Value:
    operands = [source, *map(ops.index, indices)]
    name = "memref.load" if isinstance(source.type, ir.MemRefType) else "tensor.extract"
    return ops.value(name, operands, source.type.element_type)


def insert(scalar: ir.Value, into: ir.Value, indices: Sizes) -> ir.Value:
    return ops.value("tensor.insert", [scalar, into, *map(ops.index, indices)], into.type)


def window(
    name: str, heads: list[ir.Value], result: ir.Type, offsets: Sizes, sizes: Sizes, strides: Sizes
) -> ir.Value:
    """An operation in the style of `tensor.extract_slice`."""
    lists = [dynamic(part) for part in (offsets, sizes, strides)]
    return ops.value(
        name,
        [*heads, *(item for part in lists for item in part)],
        result,
        static_offsets=static(offsets),
        static_sizes=static(sizes),
        static_strides=static(strides),
        operandSegmentSizes=ops.segments(*[1] * len(heads), *map(len, lists)),
    )


def window_of(operation: ir.Operation, heads: int) -> tuple[list[Size], list[Size], list[Size]]:
    """The offsets, sizes and strides of an operation in the style of `tensor.extract_slice`."""
    rest = iter(list(operation.operands)[heads:])
    offsets, sizes, strides = (
        [next(rest) if size == types.DYNAMIC else size for size in operation.attributes[name]]
        for name in ("static_offsets", "static_sizes", "static_strides")
    )
    return offsets, sizes, strides


def extract_slice(
    source: ir.Value, offsets: Sizes, sizes: Sizes, strides: Sizes | None = None
) -> ir.Value:
    result = types.tensor(sizes, source.type.element_type)
    strides = strides or [1] * len(sizes)
    return window("tensor.extract_slice", [source], result, offsets, sizes, strides)


def insert_slice(
    source: ir.Value, into: ir.Value, offsets: Sizes, sizes: Sizes, strides: Sizes | None = None
) -> ir.Value:
    strides = strides or [1] * len(sizes)
    return window("tensor.insert_slice", [source, into], into.type, offsets, sizes, strides)


def shape_tensor(shape: Sizes) -> ir.Value:
    type_ = types.tensor([len(shape)], types.index())
    return ops.value("tensor.from_elements", [ops.index(size) for size in shape], type_)


def reshape(source: ir.Value, shape: Sizes) -> ir.Value:
    result = types.tensor(shape, source.type.element_type)
    return ops.value("tensor.reshape", [source, shape_tensor(shape)], result)


def cast(source: ir.Value, type_: ir.Type) -> ir.Value:
    """`source` under a type that differs only in which sizes are static."""
    return source if source.type == type_ else ops.value("tensor.cast", [source], type_)


def dense_attribute(array: np.ndarray, element: ir.Type) -> ir.Attribute:
    """A constant tensor with the bytes of `array`."""
    type_ = types.tensor(array.shape, element)
    if array.dtype == bool:
        return ir.DenseElementsAttr.get(np.ascontiguousarray(array), type=element)
    return ir.DenseElementsAttr.get(
        np.ascontiguousarray(array).reshape(-1).view(np.uint8), type=type_
    )


def axis_map(rank: int, axes: Sequence[int | None]) -> ir.AffineMap:
    """From `rank` loop counters to an index. An axis of None is always read at 0."""
    picks = [ir.AffineConstantExpr.get(0) if a is None else ir.AffineDimExpr.get(a) for a in axes]
    return ir.AffineMap.get(rank, 0, picks)


def structured(
    name: str,
    inputs: ops.Values,
    outputs: ops.Values,
    body: Callable[[list[ir.Value]], ops.Values],
    **attributes: ir.Attribute,
) -> list[ir.Value]:
    """A linalg operation. `body` takes an element of each input and output."""
    operands = [*inputs, *outputs]
    attributes["operandSegmentSizes"] = ops.segments(len(inputs), len(outputs))
    results = [item.type for item in outputs if isinstance(item.type, ir.RankedTensorType)]
    operation = ops.create(name, operands, results, attributes, regions=1)
    with ops.block(operation.regions[0], [types.scalar_of(x.type) for x in operands]) as elements:
        ops.create("linalg.yield", body(elements))
    return list(operation.results)


def iterator_type(reduced: bool) -> ir.Attribute:
    return ir.Attribute.parse(f"#linalg.iterator_type<{'reduction' if reduced else 'parallel'}>")


def generic(
    inputs: ops.Values,
    outputs: ops.Values,
    axes: Sequence[Sequence[int | None]],
    reduced: Sequence[bool],
    body: Callable[[list[ir.Value]], ops.Values],
    **attributes: ir.Attribute,
) -> list[ir.Value]:
    """A `linalg.generic` with one loop for each of `reduced`; `axes` indexes each operand."""
    kinds = list(map(iterator_type, reduced))
    maps = [ir.AffineMapAttr.get(axis_map(len(reduced), picks)) for picks in axes]
    return structured(
        "linalg.generic",
        inputs,
        outputs,
        body,
        indexing_maps=ir.ArrayAttr.get(maps),
        iterator_types=ir.ArrayAttr.get(kinds),
        **attributes,
    )


def fill(scalar: ir.Value, shape: Sizes) -> ir.Value:
    into = empty(shape, scalar.type)
    return structured("linalg.fill", [scalar], [into], lambda elements: elements[:1])[0]


def counter(axis: int) -> ir.Value:
    """Inside a linalg body: the position along one of its loops."""
    return ops.value("linalg.index", [], types.index(), dim=ops.integer_attribute(axis))
