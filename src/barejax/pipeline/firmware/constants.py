"""Prepares a function's constant arrays at compile time, so that no call copies them into RAM."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.firmware.kernels import kernels_in, readers, rewrite_kernel
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import dot_products, evaluation, expression
from barejax.pipeline.kernel.evaluation import Array, Evaluator
from barejax.pipeline.kernel.expression import Apply, Axis, Load, Node
from barejax.pipeline.kernel.kernel import Kernel, load
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import target_shape

_READERS = ("tensor.extract", "tensor.extract_slice")
_FEWEST_SAVED = 16  # Bytes, for a narrower array to be worth its conversion.
_GROWTH = 256  # Bytes, by which the new forms of an array may exceed what they replace.
_PADDING = 1.25  # How much larger than its source a packed array may be.
_WORD = 32


def narrow_constants(function: ir.Operation) -> None:
    """Stores each table of integers in the narrowest type that holds it."""
    for operation in traversal.nested(function):
        if operation.name != "arith.constant" or not traversal.is_tensor(table := operation.result):
            continue
        items = evaluation.items_of(table) if all(map(_only_reads, table.uses)) else None
        if items is None or 0 in items.strides or isinstance(table.type.element_type, ir.IndexType):
            continue
        narrow, extension = _narrowed(items)
        if items.nbytes - narrow.nbytes < _FEWEST_SAVED:
            continue

        def widen(given: list[ir.Value], name: str = extension) -> list[ir.Value]:
            return [ops.value(name, given[:1], given[1].type)]

        with ir.InsertionPoint(operation), operation.location:
            output, axes = tensors.empty(items.shape, table.type.element_type), range(items.ndim)
            flags = [False] * items.ndim
            (wide,) = tensors.generic([_constant(narrow)], [output], [axes, axes], flags, widen)
        table.replace_all_uses_with(wide)


def _only_reads(use: ir.OpOperand) -> bool:
    user = use.owner.operation
    if user.name == "linalg.generic":
        return use.operand_number < len(traversal.inputs_and_outputs(user)[0])
    return user.name in _READERS


def _narrowed(items: Array) -> tuple[Array, str]:
    """The same integers in the fewest bytes, and the operation that extends them again."""
    if items.dtype.kind == "i" and items.size:
        for dtype in map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4")):
            limits = np.iinfo(dtype)
            is_held = limits.min <= int(items.min()) and int(items.max()) <= limits.max
            if is_held and dtype.itemsize < items.itemsize:
                return items.astype(dtype), f"arith.ext{'u' if dtype.kind == 'u' else 's'}i"
    return items, ""


def _constant(items: Array) -> ir.Value:
    element = types.element(items.dtype)
    attribute = tensors.dense_attribute(items, element)
    return ops.value("arith.constant", [], types.tensor(items.shape, element), value=attribute)


def fold_constants(function: ir.Operation, target: Target) -> None:
    """Computes what kernels make of constants alone, and lays weights out for dot products."""
    shapes = Shapes(function)
    for operation, kernel in kernels_in(function, shapes):
        _fold_whole(operation, kernel)
    shapes = Shapes(function)
    plans = [_Tables(*pair, shapes, target) for pair in kernels_in(function, shapes)]
    _keep_weights_once(plans)
    for plan in reversed(plans):  # Each names the results of those before it.
        plan.apply()


def _fold_whole(operation: ir.Operation, kernel: Kernel) -> None:
    """A kernel that reads only constants becomes one, unless that would take more flash."""
    sources = {x.source for x in expression.loads_in(kernel.values)}
    tables = {x: items for x in sources if (items := evaluation.items_of(x)) is not None}
    if kernel.accumulators or len(kernel.values) > 1 or not sources or len(tables) < len(sources):
        return
    shape = [size.constant for size in target_shape(kernel.targets[0])]
    if None in shape or not operation.result.type.has_static_shape:
        return
    size = math.prod(filter(None, shape)) * types.byte_size(operation.result.type.element_type)
    freed = sum(items.nbytes for x, items in tables.items() if readers(x) == [operation])
    if size > _PADDING * freed + _FEWEST_SAVED:
        return
    axes = [index.atom for index in kernel.targets[0].indices if isinstance(index.atom, Axis)]
    if (items := Evaluator(axes).items(kernel.values[0])) is not None:
        whole = np.broadcast_to(items, [axis.extent.offset for axis in axes])
        with ir.InsertionPoint(operation), operation.location:
            operation.result.replace_all_uses_with(
                _constant(whole.reshape(operation.result.type.shape))
            )


@dataclass
class _Table:
    """The items of an expression, with an axis for each loop that it depends on."""

    axes: list[Axis]
    items: Array
    extension: str
    sources: set[ir.Value]

    def read(self, type_: ir.Type | None) -> Node:
        item = load(_constant(self.items), self.axes)
        return Apply(self.extension, [item], type_) if self.extension else item


class _Tables:
    """The new tables that one kernel would read in place of its constant expressions."""

    def __init__(
        self, operation: ir.Operation, kernel: Kernel, shapes: Shapes, target: Target
    ) -> None:
        self.operation, self._shapes = operation, shapes
        self.tables: dict[Node, _Table] = {}
        self._given = self.kernel = kernel
        reads = expression.loads_in(kernel.roots)
        self._constants = {
            x.source: y for x in reads if (y := evaluation.items_of(x.source)) is not None
        }
        if not self._constants:
            return
        if target.pointer_bits == _WORD:
            self.kernel = self._with_short_shifts()
        for node in self._constant_parts():
            is_part = (
                isinstance(node, Load)
                and 2 * expression.iterations(node.axes) <= self._constants[node.source].size
            )
            if is_part or expression.cost(expression.postorder([node])):
                self._add(node)
        dot = dot_products.find_dot_product(self.kernel, target)
        for own, other in (dot.factors, dot.factors[::-1]) if dot else ():
            is_due = dot and dot_products.fills_steps(dot, other, self.kernel, shapes.address)
            if (
                is_due
                and own.load.source in self._constants
                and set(kernel.reduced) <= own.load.axes
            ):
                self._add(own.load)

    def apply(self) -> None:
        if self.tables or self.kernel is not self._given:
            with ir.InsertionPoint(self.operation), self.operation.location:
                reads = {node: table.read(node.type) for node, table in self.tables.items()}
            rewrite_kernel(self.operation, self.kernel.rewritten(reads), self._shapes)

    def still_reads(self, source: ir.Value) -> bool:
        rest = expression.postorder(self.kernel.roots, skip=self.tables)
        return any(isinstance(node, Load) and node.source == source for node in rest)

    def _table(self, node: Node) -> _Table | None:
        """None unless it is known, and has no more items than a table that it reads."""
        axes = [x for x in (*self.kernel.parallel, *self.kernel.reduced) if x in node.axes]
        sources = {x.source for x in expression.loads_in([node])}
        if not axes or not sources or not sources <= self._constants.keys():
            return None
        if expression.iterations(axes) > max(self._constants[x].size for x in sources):
            return None
        items = Evaluator(axes).items(node)
        if items is None:
            return None
        return _Table(
            axes, *_narrowed(np.broadcast_to(items, [x.extent.offset for x in axes])), sources
        )

    def _add(self, node: Node) -> None:
        if (table := self._table(node)) is not None:
            self.tables[node] = table

    def _constant_parts(self) -> list[Node]:
        """The largest expressions that read constants alone, each along the axes of one table."""
        parts: dict[Node, bool] = {}  # Whether it reads a table.
        nodes = expression.postorder(self.kernel.roots)
        for node in nodes:
            if isinstance(node, Load):
                if node.source in self._constants and not expression.loads_in(node.operands):
                    parts[node] = True
            elif not node.axes and Evaluator(()).items(node) is not None:
                parts[node] = False
            elif isinstance(node, Apply) and all(x in parts for x in node.operands):
                is_aligned = any(x.axes == node.axes for x in node.operands)
                if is_aligned and node.type is not None and evaluation.knows(node):
                    parts[node] = any(parts[x] for x in node.operands)
        used = [
            *self.kernel.roots,
            *(x for node in nodes if node not in parts for x in node.operands),
        ]
        return [node for node in dict.fromkeys(used) if parts.get(node)]

    def _with_short_shifts(self) -> Kernel:
        """A long shift of a 64-bit number needs only its upper word, as in rescaling a sum."""
        word, long = types.integer(_WORD), types.integer(2 * _WORD)
        kernel, width = self.kernel, expression.constant(_WORD, long)
        for node in reversed(expression.postorder(kernel.roots)):
            if not isinstance(node, Apply) or (node.name, node.type) != ("arith.shrsi", long):
                continue
            number, amount = node.operands
            if (table := self._table(amount)) is not None and table.items.min() >= _WORD:
                upper = Apply("arith.trunci", [Apply("arith.shrsi", [number, width], long)], word)
                rest = Apply("arith.trunci", [Apply("arith.subi", [amount, width], long)], word)
                short = Apply("arith.extsi", [Apply("arith.shrsi", [upper, rest], word)], long)
                kernel = kernel.rewritten({node: short})
        return kernel


def _keep_weights_once(plans: list[_Tables]) -> None:
    """Drops the new tables that come of one array, unless together they take its place."""
    forms: dict[ir.Value, list[tuple[_Tables, Node]]] = defaultdict(list)
    for plan in plans:
        for node, table in plan.tables.items():
            for source in table.sources:
                forms[source].append((plan, node))
    dropped = []
    for source, users in forms.items():
        distinct = {plan.tables[node].items.tobytes() for plan, node in users}
        is_replaced = set(readers(source)) == {plan.operation for plan, _ in users}
        freed = math.prod(source.type.shape) * types.byte_size(source.type.element_type)
        if not is_replaced or any(plan.still_reads(source) for plan, _ in users):
            freed = 0
        if sum(map(len, distinct)) > freed + _GROWTH:
            dropped += users
    for plan, node in dropped:
        plan.tables.pop(node, None)
