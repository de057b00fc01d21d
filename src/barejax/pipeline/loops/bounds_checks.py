"""Removes the clamps and range checks that loop bounds and branch conditions make needless.

LLVM does this for constant bounds only, and too late for the passes that read positions.
"""

from barejax.core.limits import LONGEST_AXIS, LONGEST_NARROW_AXIS
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir.integers import is_position, overflowing
from barejax.pipeline.kernel.expression import Dimension, Index
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.loops.polynomials import EXTREMES, Polynomials


def remove_needless_checks(function: ir.Operation) -> None:
    _Folder(function).run()


class _Folder(Polynomials):
    """Folds the comparisons and clamps that the bounds settle."""

    def __init__(self, function: ir.Operation) -> None:
        super().__init__(function)
        self._narrow_axes: dict[Dimension, None] = {}
        self._replacements: list[tuple[ir.Value, ir.Value]] = []
        self._truths: dict[ir.Value, bool] = {}

    def run(self) -> None:
        self.visit(self.body)
        for old, new in reversed(self._replacements):
            if old != new:  # MLIR would never be done with replacing a value by itself.
                old.replace_all_uses_with(new)
        for size in self._narrow_axes if self._replacements else ():
            with ir.InsertionPoint.at_block_begin(self.body):
                length = ops.value("tensor.dim", [size.source, ops.index(size.axis)], types.index())
                fits = ops.compare("sle", length, ops.index(LONGEST_NARROW_AXIS))
                message = "OverflowError: an axis is too long for 32-bit indices; use x64=True"
                ops.create("cf.assert", [fits], attributes={"msg": ir.StringAttr.get(message)})

    def fits(self, index: Index, bits: int, longest: int = LONGEST_AXIS) -> bool:
        """It also does if it would with axes of 32 bits, to which the function is then held."""
        if super().fits(index, bits, longest):
            return True
        sizes = self._sizes_behind(index)
        if not sizes or not self.shapes.follows_from_arguments(sizes):
            return False
        if not super().fits(index, bits, LONGEST_NARROW_AXIS):
            return False
        self._narrow_axes.update(dict.fromkeys(size.atom for size in sizes))  # type: ignore[misc]
        return True

    def _sizes_behind(self, index: Index) -> list[Index]:
        sizes = [Index.of(atom) for atom in index.operands if isinstance(atom, Dimension)]
        for ends in filter(None, map(self.ranges.counters.get, index.operands)):
            sizes += self._sizes_behind(ends.low) + self._sizes_behind(ends.high)
        return sizes

    def visit_scalar(self, operation: ir.Operation) -> None:
        name = operation.name
        if name == "arith.cmpi":
            self._compare(operation)
        elif name == "arith.ori" and all(x in self._truths for x in operation.operands):
            self._truths[operation.result] = any(map(self._truths.get, operation.operands))
        else:
            super().visit_scalar(operation)
        if is_position(operation):
            # Later passes read only `index` arithmetic as polynomials.
            index = self.of(operation.result)
            if all(atom.type is None for atom in index.operands):
                with ir.InsertionPoint(operation), operation.location:
                    self._replacements.append((operation.result, ScalarWriter().value(index)))

    def evaluate(self, operation: ir.Operation) -> Index | None:
        name, operands = operation.name, list(operation.operands)
        if name == "arith.select" and operands[0] in self._truths:
            return self.of(operands[1 if self._truths[operands[0]] else 2])
        for lower in (0, 1) if name in EXTREMES else ():
            if self.holds(self.of(operands[1 - lower]) - self.of(operands[lower])):
                chosen = operands[lower if name == "arith.minsi" else 1 - lower]
                self._replacements.append((operation.result, chosen))
                return self.of(chosen)
        return super().evaluate(operation)

    def _compare(self, operation: ir.Operation) -> None:
        excess, arithmetic = self.excess(operation), overflowing(operation.result)
        holds = excess is not None and self.holds(excess)
        is_false = excess is not None and not holds and self.holds(excess * -1 - 1)
        if holds or is_false or (arithmetic is not None and self.is_exact(arithmetic)):
            self._truths[operation.result] = holds
            with ir.InsertionPoint(operation):
                self._replacements.append((operation.result, ops.constant(holds, types.integer(1))))
