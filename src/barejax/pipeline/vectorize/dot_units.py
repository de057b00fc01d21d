"""Emits each target's instructions for sums of products of narrow integers.

All of them wrap round at 32 bits, as the sum that they stand for does.
"""

from collections.abc import Sequence

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.kernel.dot_products import DotProduct, Factor
from barejax.pipeline.vectorize import vectors
from barejax.pipeline.vectorize.vectors import Lanes

_PAIR_SUMS = {
    ("wasm", 128): "llvm.wasm.dot",
    ("pmaddwd", 128): "llvm.x86.sse2.pmadd.wd",
    ("pmaddwd", 256): "llvm.x86.avx2.pmadd.wd",
    ("pmaddwd", 512): "llvm.x86.avx512.pmaddw.d.512",
}


class DotUnit:
    """Keeps a running sum, which is a number on a microcontroller and elsewhere a vector."""

    def __init__(self, dot: DotProduct, target: Target) -> None:
        self._dot, self._name, self._bits = dot, target.dot_unit, target.vector_bits
        self._word = types.integer(32)
        self._words: dict[ir.Value, ir.Value] = {}
        lanes = 1 if self._name in ("smlad", "helium") else self._bits // 32
        self._sum = types.with_lanes(self._word, lanes)

    def start(self, initial: ir.Value) -> ir.Value:
        return initial if self._sum == self._word else ops.constant(0, self._sum)

    def finish(self, total: ir.Value, initial: ir.Value) -> ir.Value:
        return total if self._sum == self._word else _add(initial, self._across(total))

    def step(self, total: ir.Value, items: Sequence[ir.Value], lanes: Lanes) -> ir.Value:
        """Adds the products of two vectors, in those of their `lanes` that are in use."""
        if self._name == "smlad" and lanes.mask is None and not lanes.is_full:
            for number in range(lanes.active):
                scalars = [vectors.lane(vector, number) for vector in items]
                total = _add(total, self._products(scalars))
            return total
        if not lanes.is_full:
            unused = ops.constant(0, items[0].type)
            items = [ops.select(lanes.as_mask(), items[0], unused), items[1]]
        match self._name:
            case "smlad":
                for pair in zip(*map(self._halves, items, self._dot.factors)):
                    total = _intrinsic("llvm.arm.smlad", [*pair, total], self._word)
                return total
            case "helium":
                bits = self._bits // self._dot.depth
                wide = [_extended(x, factor, bits) for x, factor in zip(items, self._dot.factors)]
                is_unsigned = bits == 8 and not self._dot.factors[0].is_signed
                flags = [ops.constant(flag, self._word) for flag in (is_unsigned, 0, 0)]
                return _intrinsic("llvm.arm.mve.vmldava", [*flags, total, *wide], self._word)
            case "neon":  # SDOT or UDOT, where the processor has those.
                operands = [total, self._products(items)]
                return _intrinsic("llvm.vector.partial.reduce.add", operands, self._sum)
        halves = [_extended(x, factor, 16) for x, factor in zip(items, self._dot.factors)]
        return _add(total, _intrinsic(_PAIR_SUMS[self._name, self._bits], halves, self._sum))

    def _products(self, items: Sequence[ir.Value]) -> ir.Value:
        wide = [_extended(x, factor, 32) for x, factor in zip(items, self._dot.factors)]
        return ops.value("arith.muli", wide)

    def _across(self, vector: ir.Value) -> ir.Value:
        return ops.value("llvm.intr.vector.reduce.add", [vector], self._word)

    def _halves(self, items: ir.Value, factor: Factor) -> list[ir.Value]:
        """Words that each hold two items: of four, the even ones and then the odd."""
        if factor.bits == 16:
            parts = (
                [items]
                if self._dot.depth == 2
                else [vectors.pick(items, [k, k + 2]) for k in (0, 1)]
            )
            return [ops.value("llvm.bitcast", [part], self._word) for part in parts]
        word = self._as_word(items)
        turned = ops.value("llvm.intr.fshr", [word, word, ops.constant(8, self._word)])
        name = "llvm.arm.sxtb16" if factor.is_signed else "llvm.arm.uxtb16"
        return [_intrinsic(name, [x], self._word) for x in (word, turned)]

    def _as_word(self, items: ir.Value) -> ir.Value:
        """LLVM would gather the loads of several steps, and spill them. It leaves volatile ones."""
        loading = made_by(items, "llvm.load")
        if loading is None:
            return ops.value("llvm.bitcast", [items], self._word)
        if items not in self._words:
            marks = {"alignment": loading.attributes["alignment"], "volatile_": ir.UnitAttr.get()}
            self._words[items] = ops.value("llvm.load", [loading.operands[0]], self._word, **marks)
        return self._words[items]


def _add(left: ir.Value, right: ir.Value) -> ir.Value:
    return ops.value("arith.addi", [left, right])


def _extended(items: ir.Value, factor: Factor, bits: int) -> ir.Value:
    if factor.bits == bits:
        return items
    type_ = types.with_lanes(types.integer(bits), types.lanes_of(items.type))
    return ops.value("arith.extsi" if factor.is_signed else "arith.extui", [items], type_)


def _intrinsic(name: str, operands: ops.Values, result: ir.Type) -> ir.Value:
    return ops.value(
        "llvm.call_intrinsic",
        operands,
        result,
        intrin=ir.StringAttr.get(name),
        operandSegmentSizes=ops.segments(len(operands), 0),
        op_bundle_sizes=ops.segments(),
    )
