"""The sizes of a function's tensors and memrefs, and its `index` values, as polynomials."""

from collections.abc import Sequence
from typing import Any

from barejax.emit import tensors, types
from barejax.emit.tensors import Size
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.kernel.expression import (
    ZERO,
    Apply,
    Dimension,
    External,
    Index,
    Load,
    Node,
    address,
    postorder,
    product,
    row_major_strides,
)

Shape = tuple[Index, ...]

_POLYNOMIAL = {
    "arith.addi": Index.__add__,
    "arith.subi": Index.__sub__,
    "arith.muli": Index.__mul__,
}
# Equal operands give the same node, so that equal sizes compare equal wherever they are computed.
_SHARED = ("arith.minsi", "arith.maxsi", "arith.divsi", "arith.floordivsi", "arith.ceildivsi")


def index_arithmetic(name: str, operands: Sequence[Node]) -> Index | None:
    combine = _POLYNOMIAL.get(name)
    return combine(Index.of(operands[0]), operands[1]) if combine else None


def homes(roots: Sequence[Node]) -> list[ir.Block]:
    """The blocks that define the SSA values which these expressions name."""
    nodes = postorder(roots)
    values = [node.source for node in nodes if isinstance(node, Dimension | Load)]
    values += [node.value for node in nodes if isinstance(node, External)]
    return list(map(traversal.home, values))


def _is_dynamic(value: ir.Value) -> bool:
    type_ = value.type
    return isinstance(type_, ir.RankedTensorType | ir.MemRefType) and not type_.has_static_shape


class Shapes:
    """Shape analysis of one function: gives sizes and `index` values as polynomials."""

    def __init__(self, function: ir.Operation) -> None:
        self._entry = traversal.body_of(function)
        self._shapes: dict[ir.Value, Shape] = {}
        self._nodes: dict[ir.Value, Node] = {}
        self._shared: dict[tuple[object, ...], Node] = {}
        self._values: dict[Node, ir.Value] = {}
        self._visit(self._entry)

    def of(self, value: ir.Value) -> Shape:
        shape = self._shapes.get(value)
        if shape is None:
            shape = self._shapes[value] = self._known(value, self._infer(value))
        return shape

    def node(self, value: ir.Value) -> Node:
        """A scalar SSA value as an expression."""
        node = self._nodes.get(value)
        if node is None:
            node = External(value)
            if node.type is None:
                node = self._computed_index(value) or Index.of(node)
            self._nodes[value] = node
        return node

    def value_of(self, atom: Node) -> ir.Value | None:
        """The SSA value that an atom of some size stands for, unless it is an axis's length."""
        return atom.value if isinstance(atom, External) else self._values.get(atom)

    def index(self, size: Size) -> Index:
        return Index.of(self.node(size) if isinstance(size, ir.Value) else size)

    def indices(self, sizes: Sequence[Size]) -> Shape:
        return tuple(map(self.index, sizes))

    def address(self, access: Load) -> Index:
        """Where an item lies in its row-major array."""
        return address(access.indices, row_major_strides(self.of(access.source)))

    def shared(self, name: str, *operands: Index) -> Index:
        key = (name, *operands)
        if key not in self._shared:
            self._shared[key] = Apply(name, operands, None)
        return Index.of(self._shared[key])

    def follows_from_arguments(self, sizes: Sequence[Index]) -> bool:
        """Whether these are known once the shapes of the function's arguments are."""
        return all(
            traversal.producer(node.source) is None and traversal.home(node.source) == self._entry
            if isinstance(node, Dimension)
            else not isinstance(node, External)
            for node in postorder(sizes)
        )

    def is_resized(self, value: ir.Value) -> bool:
        """Whether a loop's carried value or a branch's result has a size of its own."""
        atoms = (size.atom for size in self.of(value))
        return any(isinstance(atom, Dimension) and atom.source == value for atom in atoms)

    def _dimension(self, value: ir.Value, axis: int) -> Index:
        key = (value, axis)
        if key not in self._shared:
            self._shared[key] = Dimension(value, axis)
        return Index.of(self._shared[key])

    def _known(self, value: ir.Value, sizes: Sequence[Index | None] | None) -> Shape:
        static = value.type.shape
        return tuple(
            Index.of(fixed) if fixed != types.DYNAMIC else size or self._dimension(value, axis)
            for axis, (fixed, size) in enumerate(zip(static, sizes or [None] * len(static)))
        )

    def _computed_index(self, value: ir.Value) -> Index | None:
        operation = traversal.producer(value)
        if operation is None:
            return None
        name, operands = operation.name, operation.operands
        if name == "arith.constant":
            return Index.of(operation.attributes["value"].value)
        if name in ("tensor.dim", "memref.dim"):
            axis = self.index(operands[1]).constant
            return None if axis is None else self.of(operands[0])[axis]
        if name in _SHARED:
            index = self.shared(name, *self.indices(list(operands)))
            self._values.setdefault(index.operands[0], value)
            return index
        if name in _POLYNOMIAL:
            return index_arithmetic(name, self.indices(list(operands)))
        return None

    def _infer(self, value: ir.Value) -> Sequence[Index | None] | None:
        operation = traversal.producer(value)
        if operation is None or value.type.has_static_shape:
            return None
        operands, static = list(operation.operands), value.type.shape
        match operation.name:
            case "tensor.empty" | "memref.alloc" | "memref.alloca":
                return self.indices(tensors.mixed(static, operands))
            case "memref.view":
                return self.indices(tensors.mixed(static, operands[2:]))
            case "tensor.cast" | "memref.cast":
                return self.of(operands[0])
            case "tensor.insert" | "tensor.insert_slice":
                return self.of(operands[1])
            case "tensor.extract_slice" | "memref.subview" | "memref.reinterpret_cast":
                sizes = tensors.window_of(operation, 1)[1]
                return self.indices([sizes[axis] for axis in kept_axes(sizes, static)])
            case "tensor.reshape":
                return self._listed(operands[1])
            case "tensor.expand_shape" | "memref.expand_shape":
                sizes = tensors.mixed(operation.attributes["static_output_shape"], operands[1:])
                return self.indices(sizes)
            case "tensor.collapse_shape" | "memref.collapse_shape":
                source, groups = self.of(operands[0]), operation.attributes["reassociation"]
                return [product(source[axis.value] for axis in group) for group in groups]
            case "tensor.splat" | markers.FROM_POINTER:
                return self.indices(tensors.mixed(static, operands[1:]))
            case "tensor.concat":
                axis = operation.attributes["dim"].value
                shape = list(self.of(operands[0]))
                shape[axis] = sum((self.of(part)[axis] for part in operands), ZERO)
                return shape
            case "tensor.pad":
                low, high = self.padding(operation)
                return [a + size + b for a, size, b in zip(low, self.of(operands[0]), high)]
            case name if (
                name.startswith("linalg.") and "operandSegmentSizes" in operation.attributes
            ):
                return self.of(traversal.inputs_and_outputs(operation)[1][value.result_number])
        return None

    def padding(self, pad: ir.Operation) -> tuple[Shape, Shape]:
        amounts = [*pad.attributes["static_low"], *pad.attributes["static_high"]]
        both = self.indices(tensors.mixed(amounts, list(pad.operands)[1:]))
        return both[: len(both) // 2], both[len(both) // 2 :]

    def _listed(self, sizes: ir.Value) -> Shape | None:
        operation = traversal.producer(sizes)
        if operation is not None and operation.name == "tensor.from_elements":
            return self.indices(list(operation.operands))
        if operation is not None and operation.name == "arith.constant":
            return self.indices(list(operation.attributes["value"]))
        return None

    def _visit(self, block: ir.Block) -> None:
        """Works forwards, which keeps `of` from recursing along a long chain of operations."""
        for operation in traversal.operations(block):
            name = operation.name
            if name in traversal.LOOPS:
                self._visit_loop(operation)
            elif name == "scf.if":
                sides = traversal.blocks(operation)
                for side in sides:
                    self._visit(side)
                for result, *yielded in zip(
                    operation.results, *(traversal.terminator(side).operands for side in sides)
                ):
                    if _is_dynamic(result):
                        self._shapes[result] = self._known(result, _common(*map(self.of, yielded)))
            elif name.startswith(("tensor.", "linalg.", "memref.", "builtin.")):
                for result in filter(_is_dynamic, operation.results):
                    self.of(result)

    def _visit_loop(self, loop: ir.Operation) -> None:
        """Supposes that carried arrays keep their sizes, and starts again if one does not."""
        carried = [item for item in zip(*traversal.loop_carries(loop)) if _is_dynamic(item[1])]
        supposed: list[Sequence[Index | None]] = [self.of(initial) for initial, _, _ in carried]
        first, *rest = traversal.blocks(loop)
        while True:
            known = len(self._shapes), len(self._nodes)
            for (_, argument, _), sizes in zip(carried, supposed):
                self._shapes[argument] = self._known(argument, sizes)
            self._visit(first)
            leaving = traversal.loop_carries(loop)[1]
            if rest:
                leaving = list(traversal.terminator(first).operands)[1:]
                self._hand_over(leaving, list(rest[0].arguments), first)
                self._visit(rest[0])
            found = [_common(sizes, self.of(last)) for sizes, (*_, last) in zip(supposed, carried)]
            if found == [list(sizes) for sizes in supposed]:
                break
            supposed = list(found)
            _truncate(self._shapes, known[0])
            _truncate(self._nodes, known[1])
        self._hand_over(leaving, list(loop.results), first)

    def _hand_over(
        self, values: list[ir.Value], receivers: list[ir.Value], block: ir.Block
    ) -> None:
        """Sizes that were made inside `block` cannot be named outside it."""

        for value, receiver in zip(values, receivers):
            if _is_dynamic(receiver):
                sizes = [None if block in homes([size]) else size for size in self.of(value)]
                self._shapes[receiver] = self._known(receiver, sizes)


def _truncate(table: dict[ir.Value, Any], count: int) -> None:
    while len(table) > count:
        table.popitem()


def _common(left: Sequence[Index | None], right: Sequence[Index | None]) -> list[Index | None]:
    return [a if a == b else None for a, b in zip(left, right)]


def kept_axes(sizes: Sequence[Size], shape: Sequence[int]) -> list[int]:
    """Which axes of a window a rank-reducing slice keeps. The others have size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        static = types.DYNAMIC if isinstance(size, ir.Value) else size
        if len(kept) < len(shape) and shape[len(kept)] == static:
            kept.append(axis)
    return kept
