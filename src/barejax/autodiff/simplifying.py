"""Rewrites a block, with no change to what it computes, so that its derivative costs less."""

from collections import ChainMap, Counter
from collections.abc import Hashable, Iterator

import numpy as np

from barejax.autodiff import indexing, saving
from barejax.autodiff.counting import conjuncts
from barejax.autodiff.graph import (
    Accumulation,
    Block,
    Branch,
    Constant,
    Loop,
    Op,
    Value,
    binds_size,
    detached,
    makers,
    walk,
)
from barejax.core import jax_internals


def simplify(block: Block) -> None:
    _Numbering(block).visit(block, ChainMap())
    _find_accumulations(block)


class _Numbering:
    """Value numbering: a position that is computed twice, and an item that is read twice, get one
    name. So does a flag that a `while` has just tested."""

    def __init__(self, program: Block) -> None:
        binders = (x for x in walk(program.nodes) if isinstance(x, Op) and binds_size(x))
        self._bound = {
            name for x in binders for name in jax_internals.dim_variables(x.params["dim"])
        }
        self._names: dict[Value, Value] = {}

    def _renamed(self, values: list[Value]) -> list[Value]:
        return [self._names.get(value, value) for value in values]

    def visit(self, block: Block, outer: ChainMap[Hashable, Op]) -> None:
        known, original, block.nodes = outer.new_child(), block.nodes, []
        for node in original:
            if isinstance(node, Op):
                node.inputs = self._renamed(node.inputs)
                key = self._key(node)
                if key is not None and (first := known.setdefault(key, node)) is not node:
                    self._names.update(zip(node.outputs, first.outputs))
                    continue
            elif isinstance(node, Branch):
                (node.index,) = self._renamed([node.index])
                for arm in node.blocks:
                    self.visit(arm, known)
            else:
                self._visit_loop(node, known)
            block.nodes.append(node)
        block.results = self._renamed(block.results)

    def _visit_loop(self, loop: Loop, known: ChainMap[Hashable, Op]) -> None:
        loop.initial, loop.scanned = self._renamed(loop.initial), self._renamed(loop.scanned)
        if loop.test:
            self.visit(loop.test, known)
            for flag in set(conjuncts(loop.test)).intersection(loop.body.params):
                self._names[flag] = Constant(flag.aval, np.True_)
        self.visit(loop.body, known)

    def _key(self, op: Op) -> Hashable | None:
        is_read = op.name == "dynamic_slice" or indexing.is_view(op)
        is_integral = all(x.aval.dtype == bool or saving.is_integer(x) for x in op.inputs)
        if not saving.is_cheap(op) or not (is_read or is_integral) or op.name == "copy":
            return None
        # A size from the data may have another value by now.
        dims = [op.params.get("dim", 0), *(dim for x in op.outputs for dim in x.aval.shape)]
        if any(self._bound & jax_internals.dim_variables(dim) for dim in dims):
            return None
        return op.name, repr(op.params), *map(_identity, op.inputs)


def _identity(value: Value) -> Hashable:
    if isinstance(value, Constant) and isinstance(
        value.data, int | float | np.ndarray | np.generic
    ):
        return value if value.aval.shape else (value.aval, repr(value.data))
    return value


def _find_accumulations(program: Block) -> None:
    """In `x[i] += t`, the cotangent of `x` need not be read, cleared and added again."""
    nodes = list(walk(program.nodes))
    blocks = [program, *(block for node in nodes for block in node.blocks)]
    uses = Counter(value for node in nodes for value in node.inputs)
    uses.update(value for block in blocks for value in block.results)
    for block in blocks:
        made, before = makers(block), {}
        for k, store in enumerate(block.nodes):
            if not isinstance(store, Op) or store.name != "dynamic_update_slice":
                continue
            for sum_, side in _terms(store.inputs[1], made, uses):
                if _reads_what_it_writes(sum_.inputs[side], store, made):
                    old = Value(sum_.inputs[side].aval)
                    before[sum_], sum_.inputs[side] = detached(sum_.inputs[side], old), old
                    block.nodes[k] = Accumulation(**vars(store))
                    break
        block.nodes = [new for x in block.nodes for new in ([before[x], x] if x in before else [x])]


def _keeps_items(op: Op) -> bool:
    is_expansion = (
        op.name == "broadcast_in_dim" and op.inputs[0].aval.size == op.outputs[0].aval.size
    )
    return is_expansion or indexing.is_view(op)


def _terms(value: Value, made: dict[Value, Op], uses: Counter[Value]) -> Iterator[tuple[Op, int]]:
    """The operands that are added, as they are, to make `value` and for nothing else."""
    pending = [value]
    for total in pending:
        op = made.get(total) if uses[total] == 1 else None
        if op and _keeps_items(op):
            pending.append(op.inputs[0])
        for side in {"add": (0, 1), "sub": (0,)}.get(op.name, ()) if op else ():
            if op and op.inputs[side].aval.shape == total.aval.shape:
                pending.append(op.inputs[side])
                yield op, side


def _reads_what_it_writes(value: Value, store: Op, made: dict[Value, Op]) -> bool:
    while (op := made.get(value)) and _keeps_items(op):
        value = op.inputs[0]
    array, part, *starts = store.inputs
    return (
        op is not None
        and op.name == "dynamic_slice"
        and value.aval.shape == part.aval.shape
        and list(map(_identity, op.inputs)) == list(map(_identity, [array, *starts]))
    )
