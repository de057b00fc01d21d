"""Gives arguments of the bufferized main function strided layouts, so that they need no copy.

The new layout is passed on to every view of the argument, and through loops and branches. No
operation is added but casts, so the program writes just the elements that it did before. An
argument that reaches something which needs contiguous memory keeps its type.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from barejax.core.options import Strides
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ONE, Index, Node
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shapes, kept_axes
from barejax.pipeline.kernel.writer import ScalarWriter

_VIEWS = ("memref.subview", "memref.cast", "memref.reinterpret_cast")
_ACCESSES = ("memref.load", "memref.store", "memref.dim", "memref.copy", "linalg.fill")
_HANDOVERS = (*traversal.LOOPS, "scf.yield", "scf.condition")


def request_strides(
    module: ir.Module, strides: Sequence[Strides | None], equal_sizes: Sequence[Sequence[int]]
) -> None:
    """Leaves `markers.STRIDES` and `markers.EQUAL_SIZES` on a module, for `apply_strides`."""
    layouts = [
        ir.StridedLayoutAttr.get(0, [step or types.DYNAMIC for step in own])
        if own
        else ir.UnitAttr.get()
        for own in strides
    ]
    attributes = module.operation.attributes
    attributes[markers.STRIDES] = ir.ArrayAttr.get(layouts)
    rows = [ir.DenseI64ArrayAttr.get(list(row)) for row in equal_sizes]
    attributes[markers.EQUAL_SIZES] = ir.ArrayAttr.get(rows)


def apply_strides(module: ir.Module) -> tuple[int, ...]:
    """Returns the inputs that have taken the layouts which the module asks for."""
    function, attributes = traversal.main_function(module), module.operation.attributes
    marks = traversal.attributes_of(module.operation)
    flow = _Flow(function, [list(row) for row in marks.get(markers.EQUAL_SIZES, ())])
    arguments = list(traversal.body_of(function).arguments)
    taken = {
        k: layout
        for k, layout in enumerate(attributes[markers.STRIDES])
        if isinstance(layout, ir.StridedLayoutAttr) and flow.allows_strides(arguments[k])
    }
    flow.retype({arguments[k]: layout for k, layout in taken.items()})
    signature = ir.FunctionType.get([argument.type for argument in arguments], [])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    for name in marks.keys() & {markers.STRIDES, markers.EQUAL_SIZES}:
        del attributes[name]
    return tuple(taken)


class _Part(NamedTuple):
    """An axis that a reshape has split off: where it came from, and its stride along that."""

    axis: int
    stride: Index


@dataclass(eq=False)
class _Join:
    """Where a loop or a branch hands on a memref: operands and values that must have one type."""

    operands: list[tuple[ir.Operation, int]]
    receivers: list[ir.Value]

    @property
    def incoming(self) -> list[ir.Value]:
        return [operation.operands[k] for operation, k in self.operands]


def _joins(operation: ir.Operation) -> Iterator[_Join]:
    blocks = traversal.blocks(operation)
    ends, results = list(map(traversal.terminator, blocks)), list(operation.results)
    if operation.name == "scf.if":
        yield from (_Join([(end, k) for end in ends], [x]) for k, x in enumerate(results))
    elif operation.name == "scf.for":
        for k, result in enumerate(results):
            yield _Join([(operation, 3 + k), (ends[0], k)], [blocks[0].arguments[1 + k], result])
    else:
        for k, argument in enumerate(blocks[0].arguments):
            yield _Join([(operation, k), (ends[1], k)], [argument])
        for k, result in enumerate(results):
            yield _Join([(ends[0], 1 + k)], [blocks[1].arguments[k], result])


class _Flow:
    """Follows memrefs from the main function's arguments to all the values that they become."""

    def __init__(self, function: ir.Operation, equal_sizes: Sequence[Sequence[int]]) -> None:
        self._shapes, body = Shapes(function), traversal.body_of(function)
        self._joins: dict[ir.Value, list[_Join]] = {}
        for operation in traversal.nested(function):
            for join in _joins(operation) if operation.name in traversal.CONTROL_FLOW else ():
                for value in filter(traversal.is_memref, join.incoming):
                    self._joins.setdefault(value, []).append(join)
        *arrays, _ = body.arguments
        self._in_arguments = set(self._reached(arrays))
        self._same_size: dict[Node | None, Node] = {
            self._shapes.of(arrays[k])[axis].atom: self._shapes.of(arrays[j])[other] + more
            for k, axis, j, other, more in equal_sizes
        }

    def _next(self, value: ir.Value) -> list[ir.Value]:
        views = [user.result for user in traversal.users(value) if user.name in _VIEWS]
        return views + [x for join in self._joins.get(value, ()) for x in join.receivers]

    def _reached(self, roots: Sequence[ir.Value]) -> list[ir.Value]:
        found, seen = list(roots), set(roots)
        for value in found:
            new = [x for x in dict.fromkeys(self._next(value)) if x not in seen]
            seen.update(new)
            found += new
        return found

    def allows_strides(self, argument: ir.Value) -> bool:
        values = self._reached([argument])
        joins = (join for value in values for join in self._joins.get(value, ()))
        # A loop that swaps it with a temporary writes all of it on each iteration. One copy costs
        # less than strides that change from one iteration to the next.
        is_swapped = any(not self._in_arguments.issuperset(join.incoming) for join in joins)
        users = (user for value in values for user in traversal.users(value))
        return not is_swapped and all(map(self._follows_strides, users))

    def _follows_strides(self, user: ir.Operation) -> bool:
        """What we leave to upstream does not qualify: it takes strides to be positive."""
        outer, parent = user, user.parent.operation
        while parent.name != "func.func":
            outer = outer if parent.name in traversal.CONTROL_FLOW else parent
            parent = parent.parent.operation
        if outer.name == "linalg.generic":
            return read_kernel(outer, self._shapes) is not None
        if outer.name == "memref.reinterpret_cast":
            return self._split_axes(outer) is not None
        return outer.name in (*_VIEWS, *_ACCESSES, *_HANDOVERS)

    def _split_axes(self, reshape: ir.Operation) -> list[_Part | None] | None:
        """What each axis of a reshape, unless of size 1, is part of. None if it may join axes."""
        source, rank = reshape.operands[0], reshape.result.type.rank
        sizes = self._shapes.indices(tensors.window_of(reshape, 1)[1])
        both = expression.rewrite([*sizes, *self._shapes.of(source)], self._same_size)
        new = [k for k in range(rank) if both[k] != 1]
        old = [(axis, size) for axis, size in enumerate(both[rank:]) if size != 1]
        parts: list[_Part | None] = [None] * rank
        for axis, size in reversed(old):
            covered = stride = ONE
            is_last = axis == old[0][0]  # It has all the elements that are left.
            while new and (is_last or covered != size):
                parts[k := new.pop()] = _Part(axis, stride)
                covered, stride = covered * both[k], stride * sizes[k]
            if not is_last and covered != size:
                return None
        return parts

    def retype(self, layouts: dict[ir.Value, ir.Attribute]) -> None:
        """Gives these arguments their layouts, and every value that they become its own."""
        reached = self._reached(list(layouts))
        splits = {
            x: self._split_axes(maker) or []
            for x in reached
            if (maker := traversal.producer(x)) and maker.name == "memref.reinterpret_cast"
        }
        untyped, pending = set(reached), deque(layouts.items())
        while pending:
            value, layout = pending.popleft()
            if value not in untyped and value.type.layout == layout:
                continue
            untyped.discard(value)
            value.set_type(ir.MemRefType.get(value.type.shape, value.type.element_type, layout))
            for user in traversal.users(value):
                if user.name in _VIEWS:
                    pending.append((user.result, _view_layout(user, splits.get(user.result, []))))
            for join in self._joins.get(value, ()):
                common = _common_layout([x.type for x in join.incoming if x not in untyped])
                pending += [(receiver, common) for receiver in join.receivers]
        for join in dict.fromkeys(join for x in reached for join in self._joins.get(x, ())):
            type_ = join.receivers[0].type
            for (operation, k), value in zip(join.operands, join.incoming):
                if value.type != type_:
                    with ir.InsertionPoint(operation):
                        operation.operands[k] = ops.value("memref.cast", [value], type_)
        replaced = [(value, _strided_reshape(value, parts)) for value, parts in splits.items()]
        for old, new in replaced:
            old.replace_all_uses_with(new)
        for maker in filter(None, map(traversal.producer, splits)):
            maker.erase()


def _common_layout(memref_types: Sequence[ir.Type]) -> ir.Attribute:
    rows = [
        (offset, *strides) for strides, offset in (x.get_strides_and_offset() for x in memref_types)
    ]
    offset, *strides = (x[0] if len(set(x)) == 1 else types.DYNAMIC for x in zip(*rows))
    return ir.StridedLayoutAttr.get(offset, strides)


def _view_layout(view: ir.Operation, parts: Sequence[_Part | None]) -> ir.Attribute:
    source = view.operands[0].type
    if view.name == "memref.cast":
        return source.layout
    if view.name == "memref.subview":
        offsets, sizes, steps = tensors.window_of(view, 1)
        kept = kept_axes(sizes, view.result.type.shape)
        return memrefs.subview_layout(source, offsets, steps, kept)
    outer, _ = source.get_strides_and_offset()
    strides = [
        memrefs.static_product(outer[part.axis], part.stride.constant or types.DYNAMIC)
        if part
        else 1
        for part in parts
    ]
    return ir.StridedLayoutAttr.get(0, strides)


def _strided_reshape(reshaped: ir.Value, parts: Sequence[_Part | None]) -> ir.Value:
    """A new `memref.reinterpret_cast`, with the strides that the type of `reshaped` now has."""
    old = traversal.producer(reshaped)
    assert old
    source, sizes = old.operands[0], tensors.window_of(old, 1)[1]
    with ir.InsertionPoint(old), old.location:
        outer = memrefs.strides_of(source)
        strides = [
            ops.value("arith.muli", [outer[part.axis], ScalarWriter().value(part.stride)])
            if part and static == types.DYNAMIC
            else static
            for part, static in zip(parts, reshaped.type.get_strides_and_offset()[0])
        ]
        return tensors.window(old.name, [source], reshaped.type, [0], sizes, strides)
