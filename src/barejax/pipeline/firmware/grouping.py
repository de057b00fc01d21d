"""Chooses the layers to run together: as few as will bring a block's memory near its least."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.firmware import line_buffers
from barejax.pipeline.firmware.kernels import readers
from barejax.pipeline.firmware.line_buffers import Layer, Timing
from barejax.pipeline.ir import regions, traversal
from barejax.pipeline.kernel.shapes import Shapes

_LONGEST_GROUP = 40  # Steps, which keeps the search linear.
# A row at a time is somewhat slower, so a little more than the least memory is accepted.
_SLACK, _SLACK_BYTES = 1.1, 256
_PASSIVE = ("tensor.empty", "tensor.dim", "arith.constant")


class _Stretch(NamedTuple):
    """The steps from `start` to some later one, run as one."""

    start: int
    memory: int  # The bytes in use meanwhile.
    group: list[Timing]


def choose_groups(block: ir.Block, shapes: Shapes) -> list[list[Timing]]:
    """Each has its layers in order."""
    steps = _Steps(block, shapes)
    if len(steps.layers) < 2:
        return []
    spans = [list(steps.spans_up_to(end)) for end in range(len(steps.operations))]
    peaks = [0]
    for choices in spans:
        peaks.append(min(max(peaks[span.start], span.memory) for span in choices))
    limit = max(peaks[-1] * _SLACK, peaks[-1] + _SLACK_BYTES)
    counts: list[float] = [0]  # The fewest layers in groups, for the steps so far to keep to that.
    best = []
    for choices in spans:
        costs = [counts[x.start] + len(x.group) if x.memory <= limit else math.inf for x in choices]
        counts.append(min(costs))
        best.append(choices[costs.index(counts[-1])])
    groups, end = [], len(spans)
    while end:
        end, _, group = best[end - 1]
        groups += [group] if group else []
    return groups[::-1]


class _Steps:
    """The operations of a block that use arrays, and an estimate of the memory at each."""

    def __init__(self, block: ir.Block, shapes: Shapes) -> None:
        everything = traversal.operations(block)
        found = (line_buffers.layer_of(x, shapes) for x in everything if len(x.results) == 1)
        made = {layer.array: layer for layer in found if layer}
        self._storage: dict[ir.Value, ir.Value] = {}
        for operation in everything:
            for result, earlier in _updates(operation):
                self._storage[result] = self._memory_of(earlier)
        padded = [x for x, layer in made.items() if layer.filler is not None]
        ends = {self._memory_of(x): traversal.defining_operation(x) for x in reversed(padded)}

        def is_step(operation: ir.Operation) -> bool:
            """What leads up to a padded layer is a part of it."""
            arrays = list(filter(traversal.is_tensor, operation.results))
            if len(arrays) == 1 and (last := ends.get(self._memory_of(arrays[0]))):
                return not operation.is_before_in_block(last)
            is_start = operation.name == "linalg.fill"
            return (
                operation.name not in _PASSIVE
                and not is_start
                and bool(arrays or _arrays(operation))
            )

        self.operations = list(filter(is_step, everything))
        self.layers: dict[int, Layer] = {
            k: made[x.result]
            for k, x in enumerate(self.operations)
            if len(x.results) == 1 and x.result in made
        }
        self._readers = {k: set(readers(layer.array)) for k, layer in self.layers.items()}
        self._measure(block)

    def _memory_of(self, value: ir.Value) -> ir.Value:
        return self._storage.get(value, value)

    def _measure(self, block: ir.Block) -> None:
        lives: dict[ir.Value, tuple[int, int]] = {}
        for k, operation in enumerate(self.operations):
            kernel = self.layers[k].operation if k in self.layers else operation
            for value in (*_arrays(kernel), *filter(traversal.is_tensor, operation.results)):
                memory = self._memory_of(value)
                lives[memory] = lives.get(memory, (k, k))[0], k
        # The caller has the memory of a function's results.
        last = traversal.terminator(block)
        self._given = (
            set(map(self._memory_of, last.operands)) if last.name == "func.return" else set()
        )
        born, dead = [0] * len(self.operations), [0] * len(self.operations)
        for memory, (first, end) in lives.items():
            size = self._bytes(memory) if traversal.home(memory) == block else 0
            born[first] += size
            dead[end] += size
        self._born, self._dead = ([0, *itertools.accumulate(x)] for x in (born, dead))

    def _bytes(self, memory: ir.Value) -> int:
        maker = traversal.producer(memory)
        if maker is None or maker.name == "arith.constant" or memory in self._given:
            return 0
        type_ = memory.type
        return math.prod(type_.shape) * types.byte_size(type_.element_type) * type_.has_static_shape

    def _in_use(self, start: int, end: int) -> int:
        return self._born[end + 1] - self._dead[start]

    def spans_up_to(self, end: int) -> Iterator[_Stretch]:
        yield _Stretch(end, self._in_use(end, end), [])
        last = self.layers.get(end)
        for axis in line_buffers.row_axes(last.kernel) if last else ():
            if last and line_buffers.has_long_rows(last.kernel, axis):
                yield from self._groups(end, Timing(last, axis, Fraction(1), Fraction(0)))

    def _groups(self, end: int, last: Timing) -> Iterator[_Stretch]:
        """Ever longer ones. A layer that cannot join stays before the loop, if its inputs do."""
        group, saved = [last], 0
        for start in reversed(range(max(end - _LONGEST_GROUP, 0), end)):
            if (layer := self.layers.get(start)) is None:
                # Nothing may be moved past an operation that could update an array in place.
                if self.operations[start].name not in (*traversal.RESHAPES, "tensor.extract"):
                    return
                continue
            is_private = self._readers[start] <= {each.layer.operation for each in group}
            if is_private and (timing := line_buffers.feeding(layer, group)) is not None:
                group = [timing, *group]
                saved += self._bytes(self._memory_of(layer.array)) - timing.buffer_bytes
                yield _Stretch(start, self._in_use(start, end) - saved, group)


def _arrays(operation: ir.Operation) -> list[ir.Value]:
    used = regions.free_values(operation) if len(operation.regions) else operation.operands
    return list(filter(traversal.is_tensor, used))


def _updates(operation: ir.Operation) -> list[tuple[ir.Value, ir.Value]]:
    """Its results that are likely to stay in the memory of an operand, each with that operand."""
    name, operands = operation.name, list(operation.operands)
    if name in (*traversal.RESHAPES, "tensor.extract_slice"):
        return [(operation.result, operands[0])]
    if name in traversal.UPDATES:
        return [(operation.result, operands[1])]
    if name.startswith("linalg.") or name == "scf.for":
        return list(zip(reversed(list(operation.results)), reversed(operands)))
    return []
