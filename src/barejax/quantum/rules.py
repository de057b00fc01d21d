"""The lowering rules of the quantum primitives, and the passes that they bring."""

from contextvars import ContextVar
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from barejax.api.extend import Pass, register_lowering
from barejax.autodiff.reading import at
from barejax.core.jax_internals import ClosedJaxpr, Dim
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context
from barejax.mlir import ir
from barejax.quantum import primitives
from barejax.quantum.compiler import dialect, kernels, peephole
from barejax.quantum.compiler.entropy import UINT64
from barejax.quantum.compiler.kernels import Layout
from barejax.quantum.compiler.simulate import simulate
from barejax.quantum.program.opaque import OpaqueFunction
from barejax.quantum.qir.calls import to_calls

# They are part of barejax, whose own sources are in the key of the cache.
PASSES = (
    Pass(peephole.simplify, name="quantum-simplify", version="1"),
    Pass(peephole.fuse, name="quantum-fuse", version="1"),
    Pass(simulate, name="quantum-simulate", version="1"),
    Pass(to_calls, name="quantum-to-qir", version="1"),
)

_register: ContextVar[ir.Value] = ContextVar("register")


@register_lowering(primitives.circuit_p, PASSES, [dialect.Quantum])
def _circuit(
    ctx: Context,
    seed: ir.Value,
    *operands: ir.Value,
    jaxpr: ClosedJaxpr,
    qubits: int,
    dtype: np.dtype,
    runner: str,
    capacity: Dim,
) -> ops.Values:
    leading = len(operands) - len(jaxpr.in_avals)
    start = [ops.index(ctx.size(capacity))] if runner == dialect.TAPE else operands[:leading]
    high, low = (Number(tensors.extract(seed, [k]), np.dtype(np.uint32)) for k in range(2))
    bits = (high.cast("arith.extui", UINT64) << 32) | low.cast("arith.extui", UINT64)
    register = ops.value(
        "quantum.allocate",
        [bits.value, *start],
        dialect.Register.get(),
        qubits=ops.integer_attribute(qubits),
        precision=ir.TypeAttr.get(types.element(dtype)),
        runner=ir.StringAttr.get(runner),
        operandSegmentSizes=ops.segments(1, len(start)),
    )
    token = _register.set(register)
    try:
        results = ctx.inline(jaxpr, operands[leading:])
    finally:
        _register.reset(token)
    if runner == dialect.HARDWARE:
        return results
    if runner == dialect.SIMULATOR:
        return [
            *ops.create("quantum.amplitudes", [register], ctx.result_types[:3]).results,
            *results,
        ]
    tables = [types.tensor([None], table.element_type) for table in ctx.result_types[:2]]
    *filled, count = ops.create("quantum.tape", [register], [*tables, types.index()]).results
    return [*filled, position(count).cast("arith.index_cast", np.int32).value, *results]


@register_lowering(primitives.gate_p)
def _gate(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    dialect.gate(_register.get(), primitives.read_gate(operands, params))
    return []


@register_lowering(primitives.measure_p)
def _measure(ctx: Context, wire: ir.Value, *, reset: bool, postselect: int | None) -> ir.Value:
    wanted = dialect.NO_POSTSELECTION if postselect is None else postselect
    attributes = {"reset": ir.BoolAttr.get(reset), "postselect": ops.integer_attribute(wanted)}
    return ops.value("quantum.measure", [_register.get(), wire], types.integer(1), **attributes)


@register_lowering(primitives.record_p)
def _record(ctx: Context, *values: ir.Value, kind: str) -> ops.Values:
    sizes = ops.segments(1, len(values))
    attributes = {"kind": ir.StringAttr.get(kind), "operandSegmentSizes": sizes}
    ops.create("quantum.record", [_register.get(), *values], [], attributes)
    return []


@register_lowering(primitives.entropy_p, PASSES, [dialect.Quantum])
def _entropy(ctx: Context, *_: ir.Value, seed: int, varies: bool) -> ir.Value:
    attributes = {"seed": ops.integer_attribute(seed), "varies": ir.BoolAttr.get(varies)}
    bits = Number(ops.value("quantum.entropy", [], types.integer(64), **attributes), UINT64)
    words = [half.cast("arith.trunci", np.uint32).value for half in (bits >> 32, bits)]
    return ops.value("tensor.from_elements", words, ctx.result_types[0])


def _row(table: ir.Value, dtype: DTypeLike) -> list[Number]:
    return [
        Number(tensors.extract(table, [k]), np.dtype(dtype)) for k in range(table.type.shape[0])
    ]


@register_lowering(primitives.step_p)
def _step(
    ctx: Context, masks: ir.Value, row: ir.Value, *state: ir.Value, layout: Layout
) -> ops.Values:
    return kernels.step(layout, state, _row(masks, np.int32), _row(row, layout.dtype))


@register_lowering(primitives.overlap_p)
def _overlap(
    ctx: Context, masks: ir.Value, row: ir.Value, *two: ir.Value, layout: Layout
) -> ir.Value:
    return kernels.overlap(layout, two[:2], two[2:], _row(masks, np.int32), _row(row, layout.dtype))


@register_lowering(primitives.opaque_function_p)
def _opaque_function(ctx: Context, *operands: ir.Value, call: OpaqueFunction) -> ops.Values:
    with at(ctx.equation):
        jaxpr = ctx.walker.trace(call.run, ctx.avals_in)
    return ctx.inline(jaxpr, operands)  # Unlike `ctx.call`, this keeps the line of each gate.
