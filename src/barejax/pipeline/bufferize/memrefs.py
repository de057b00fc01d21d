"""Builders for the memref operations that bufferization and the memory plan emit."""

import math
from collections.abc import Sequence

from barejax.core import abi
from barejax.core.limits import SMALL_BYTES
from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.emit.tensors import Size, Sizes
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal

# More bytes than any machine has, yet sums of such counts do not overflow.
TOO_MANY_BYTES = 1 << 48


def most_on_stack(target: Target) -> int:
    """The bytes that one array may take of the stack's budget."""
    return target.stack_bytes // 8


def fits_registers(type_: ir.Type, most: int = SMALL_BYTES) -> bool:
    """Such an array is best copied about on the stack, where LLVM can dissolve it."""
    size = types.byte_size(type_.element_type)
    return type_.has_static_shape and math.prod(type_.shape) * size <= most


def raw_type() -> ir.Type:
    return types.memref([None], types.integer(8))


def sizes_of(memref: ir.Value) -> list[Size]:
    return [
        ops.value("memref.dim", [memref, ops.index(axis)], types.index())
        if size == types.DYNAMIC
        else size
        for axis, size in enumerate(memref.type.shape)
    ]


def alloc(
    shape: Sizes, element: ir.Type, name: str = "memref.alloc", **attributes: ir.Attribute
) -> ir.Value:
    dynamic = tensors.dynamic(shape)
    segments = ops.segments(len(dynamic), 0)
    return ops.value(
        name, dynamic, types.memref(shape, element), operandSegmentSizes=segments, **attributes
    )


def on_stack(shape: Sequence[int], element: ir.Type, alignment: int = abi.ALIGNMENT) -> ir.Value:
    return alloc(shape, element, "memref.alloca", alignment=ops.integer_attribute(alignment))


def new_global(
    module: ir.Module, name: str, items: ir.Attribute, is_constant: bool = True
) -> ir.Value:
    """Defines an array with these dense `items` in the module, and emits its use."""
    type_ = ir.MemRefType.get(items.type.shape, items.type.element_type)
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(type_),
        "initial_value": items,
    }
    with ir.InsertionPoint.at_block_begin(module.body):
        marks = {"constant": ir.UnitAttr.get()} if is_constant else {}
        ops.create("memref.global", attributes=attributes | marks)
    return get_global(name, type_)


def external_global(module: ir.Module, name: str, type_: ir.Type) -> ir.Value:
    """Declares an array that the linker supplies, and emits its use."""
    attributes = {"sym_name": ir.StringAttr.get(name), "type": ir.TypeAttr.get(type_)}
    with ir.InsertionPoint.at_block_begin(module.body):
        ops.create("memref.global", attributes=attributes)
    return get_global(name, type_)


def get_global(name: str, type_: ir.Type) -> ir.Value:
    return ops.create(
        "memref.get_global", [], [type_], {"name": ir.FlatSymbolRefAttr.get(name)}
    ).result


def view(raw: ir.Value, offset: Size, shape: Sizes, element: ir.Type) -> ir.Value:
    operands = [raw, ops.index(offset), *tensors.dynamic(shape)]
    return ops.value("memref.view", operands, types.memref(shape, element))


def reshaped(memref: ir.Value, shape: Sizes) -> ir.Value:
    """The same contiguous memory under another shape."""
    type_ = types.memref(shape, memref.type.element_type)
    if type_ == memref.type and type_.has_static_shape:
        return memref
    strides: list[Size] = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        inner, size = strides[axis + 1], shape[axis + 1]
        if isinstance(inner, int) and isinstance(size, int):
            strides[axis] = inner * size
        else:
            strides[axis] = ops.value("arith.muli", [ops.index(inner), ops.index(size)])
    return tensors.window("memref.reinterpret_cast", [memref], type_, [0], shape, strides)


def typed_like(sizes: Sizes, type_: ir.Type) -> list[Size]:
    """`sizes`, static exactly where `type_` has them static."""
    return [
        ops.index(x) if fixed == types.DYNAMIC else fixed for x, fixed in zip(sizes, type_.shape)
    ]


def converted_type(value: ir.Value) -> ir.Type:
    """A tensor's type as a memref's. Any other type stays."""
    type_ = value.type
    return (
        ir.MemRefType.get(type_.shape, type_.element_type) if traversal.is_tensor(value) else type_
    )


def as_type(value: ir.Value, type_: ir.Type) -> ir.Value:
    """`value` under a type that differs at most in which sizes are static."""
    if value.type == type_ or value.type.shape == type_.shape:
        return value
    return reshaped(value, typed_like(sizes_of(value), type_))


def static_product(left: int, right: int) -> int:
    """Of two numbers in a type, either of which may be `DYNAMIC`."""
    return types.DYNAMIC if left and right and types.DYNAMIC in (left, right) else left * right


def subview_layout(
    whole: ir.Type, offsets: Sizes, strides: Sizes, kept: Sequence[int]
) -> ir.Attribute:
    def times(left: Size, right: int) -> int:
        return static_product(types.DYNAMIC if isinstance(left, ir.Value) else left, right)

    outer_strides, start = whole.get_strides_and_offset()
    parts = [start, *map(times, offsets, outer_strides)]
    return ir.StridedLayoutAttr.get(
        types.DYNAMIC if types.DYNAMIC in parts else sum(parts),
        [times(strides[axis], outer_strides[axis]) for axis in kept],
    )


def subview(
    memref: ir.Value, offsets: Sizes, sizes: Sizes, strides: Sizes, kept: Sequence[int]
) -> ir.Value:
    layout = subview_layout(memref.type, offsets, strides, kept)
    shape = list(types.memref([sizes[axis] for axis in kept], memref.type.element_type).shape)
    type_ = ir.MemRefType.get(shape, memref.type.element_type, layout)
    return tensors.window("memref.subview", [memref], type_, offsets, sizes, strides)


def strides_of(memref: ir.Value) -> list[ir.Value]:
    rank = memref.type.rank
    results = [types.memref([], memref.type.element_type), *[types.index()] * (1 + 2 * rank)]
    return list(ops.create("memref.extract_strided_metadata", [memref], results).results)[
        2 + rank :
    ]


def store(scalar: ir.Value, memref: ir.Value, indices: Sizes) -> None:
    ops.create("memref.store", [scalar, memref, *map(ops.index, indices)])


def copy(source: ir.Value, target: ir.Value) -> ir.Operation:
    return ops.create("memref.copy", [source, target])


def byte_count(shape: Sizes, element: ir.Type) -> ir.Value:
    """An i64 that saturates at `TOO_MANY_BYTES`. A negative size counts as too many."""
    i64 = types.integer(64)
    limit = ops.constant(TOO_MANY_BYTES, i64)
    fixed = types.byte_size(element)
    for size in shape:
        fixed *= size if isinstance(size, int) else 1
    total = ops.constant(min(fixed, TOO_MANY_BYTES), i64)
    sizes = [ops.value("arith.index_cast", [size], i64) for size in tensors.dynamic(shape)]
    for size in sizes[:1]:
        fits = ops.compare("ule", size, ops.constant(TOO_MANY_BYTES // fixed if fixed else -1, i64))
        total = ops.select(fits, ops.value("arith.muli", [size, total]), limit)
    for size in sizes[1:]:
        low, high = ops.create("arith.mului_extended", [total, size], [i64, i64]).results
        fits = ops.compare("eq", high, ops.constant(0, i64))
        total = ops.select(fits, ops.value("arith.minui", [low, limit]), limit)
    return total


def _bytes_of_longer(shape: Sizes, element: ir.Type) -> ir.Value:
    """For an array that is appended to. Lowering has bounded its elements, so nothing overflows."""
    total = ops.constant(types.byte_size(element), i64 := types.integer(64))
    for size in shape:
        total = ops.value(
            "arith.muli", [total, ops.value("arith.index_cast", [ops.index(size)], i64)]
        )
    return total


class Services:
    """Calls the functions of `markers`, and declares each in the module when it is first used."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._declared: set[str] = set()

    def call(
        self, name: str, operands: ops.Values, results: Sequence[ir.Type] = ()
    ) -> list[ir.Value]:
        if name not in self._declared and name not in traversal.functions(self._module):
            with ir.InsertionPoint(self._module.body):
                ops.function(name, [operand.type for operand in operands], results)
        self._declared.add(name)
        return ops.call(name, operands, results)

    def reserve(
        self, store_number: int, shape: Sizes, element: ir.Type, keep: bool = False
    ) -> ir.Value:
        size = (_bytes_of_longer if keep else byte_count)(shape, element)
        operands = [ops.index(store_number), size, ops.constant(keep, types.integer(1))]
        return view(self.call(markers.RESERVE, operands, [raw_type()])[0], 0, shape, element)

    def result(self, number: int, shape: Sizes, element: ir.Type) -> ir.Value:
        i64 = types.integer(64)
        sizes = alloc([len(shape)], i64)
        for axis, size in enumerate(shape):
            store(ops.value("arith.index_cast", [ops.index(size)], i64), sizes, [axis])
        operands = [ops.index(number), ops.value("memref.cast", [sizes], types.memref([None], i64))]
        return view(self.call(markers.RESULT, operands, [raw_type()])[0], 0, shape, element)
