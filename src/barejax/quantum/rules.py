"""The lowering rules of the quantum primitives, and the passes that they bring."""

import ctypes
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from barejax.autodiff.reading import at
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Primitive, core
from barejax.emit import ops, tensors, types
from barejax.lowering import registry
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import traversal
from barejax.pipeline.user_passes.passes import Pass
from barejax.quantum import primitives
from barejax.quantum.compiler import dialect, entropy, peephole
from barejax.quantum.compiler.simulate import simulate
from barejax.quantum.program.opaque import OpaqueFunction
from barejax.quantum.program.streams import SeedStream
from barejax.quantum.qir.calls import to_calls
from barejax.quantum.simulator.library import SimulatorCalls
from barejax.quantum.steps import Register

# They are part of barejax, whose own sources are in the key of the cache.
PASSES = (
    Pass(peephole.simplify, name="quantum-simplify", version="1"),
    Pass(peephole.fuse, name="quantum-fuse", version="1"),
    Pass(simulate, name="quantum-simulate", version="1"),
    Pass(to_calls, name="quantum-to-qir", version="1"),
)

_register: ContextVar[ir.Value] = ContextVar("register")


def _lowers(primitive: Primitive, passes: Sequence[Pass] = ()) -> Callable[[registry.Rule], None]:
    dialects = [dialect.Quantum] if passes else []
    return lambda rule: registry.add_user_rule(primitive, rule, passes, dialects, (), is_ours=True)


@_lowers(primitives.circuit_p, PASSES)
def _circuit(
    ctx: Context,
    seed: ir.Value,
    *operands: ir.Value,
    jaxpr: ClosedJaxpr,
    register: Register,
    dtype: np.dtype,
    runner: str,
    capacity: Dim,
) -> ops.Values:
    leading = len(operands) - len(jaxpr.in_avals)
    start = [ops.index(ctx.size(capacity))] if runner == dialect.TAPE else operands[:leading]
    qubits = ops.value(
        "quantum.allocate",
        [entropy.joined(seed).value, *start],
        dialect.Register.get(),
        qubits=ops.integer_attribute(register.qubits),
        mixed=ir.BoolAttr.get(register.is_mixed),
        precision=ir.TypeAttr.get(types.element(dtype)),
        runner=ir.StringAttr.get(runner),
        operandSegmentSizes=ops.segments(1, len(start)),
    )
    token = _register.set(qubits)
    try:
        results = ctx.inline(jaxpr, operands[leading:])
    finally:
        _register.reset(token)
    if runner == dialect.HARDWARE:
        return results
    if runner == dialect.SIMULATOR:
        return [
            *ops.create("quantum.amplitudes", [qubits], ctx.result_types[:3]).results,
            *results,
        ]
    *filled, count = ops.create(
        "quantum.tape", [qubits], [*ctx.result_types[:2], types.index()]
    ).results
    return [*filled, position(count).cast("arith.index_cast", np.int32).value, *results]


@_lowers(primitives.gate_p)
def _gate(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    applied = dialect.gate(_register.get(), primitives.read_gate(operands, params))
    parameters = primitives.read_gate(ctx.equation.invars, params).parameters
    if not all(isinstance(parameter, core.Literal) for parameter in parameters):
        applied.attributes[dialect.VARIES] = ir.UnitAttr.get()
    return []


@_lowers(primitives.measure_p)
def _measure(ctx: Context, wire: ir.Value, *, reset: bool, postselect: int | None) -> ir.Value:
    wanted = dialect.NO_POSTSELECTION if postselect is None else postselect
    attributes = {"reset": ir.BoolAttr.get(reset), "postselect": ops.integer_attribute(wanted)}
    return ops.value("quantum.measure", [_register.get(), wire], types.integer(1), **attributes)


@_lowers(primitives.record_p)
def _record(ctx: Context, *values: ir.Value, kind: str) -> ops.Values:
    sizes = ops.segments(1, len(values))
    attributes = {"kind": ir.StringAttr.get(kind), "operandSegmentSizes": sizes}
    ops.create("quantum.record", [_register.get(), *values], [], attributes)
    return []


def _memory_of(ctx: Context, stream: SeedStream, is_local: bool) -> ir.Value:
    """The JIT shares a device's stream with other programs, and exported code has a copy of it."""
    program, word = ctx.walker.program, types.integer(32)
    if stream not in program.shared:
        name = f"quantum_stream_{len(program.shared)}"
        entry = traversal.body_of(traversal.main_function(program.module))
        with ir.InsertionPoint.at_block_begin(entry):
            if is_local:
                memory = memrefs.alloc([entropy.STREAM_WORDS], word)
            elif program.is_exported:
                items = tensors.dense_attribute(stream.from_the_start(), word)
                memory = memrefs.new_global(program.module, name, items, is_constant=False)
            else:
                type_ = types.memref([entropy.STREAM_WORDS], word)
                memory = memrefs.external_global(program.module, name, type_)
                registry.link_program_to({name: stream.words.ctypes.data_as(ctypes.c_void_p)})
        program.shared[stream] = memory
    return program.shared[stream]


@_lowers(primitives.restart_p)
def _restart(ctx: Context, key: ir.Value, *, stream: SeedStream) -> ops.Values:
    entropy.restart(_memory_of(ctx, stream, is_local=True), key)
    return []


@_lowers(primitives.entropy_p)
def _entropy(ctx: Context, *_: ir.Value, stream: SeedStream) -> ir.Value:
    varies = ctx.walker.program.is_exported and not stream.is_seeded()
    bits = entropy.draw(_memory_of(ctx, stream, is_local=False), varies)
    words = [half.cast("arith.trunci", np.uint32).value for half in (bits, bits >> 32)]
    return ops.value("tensor.from_elements", words, ctx.result_types[0])


@_lowers(primitives.replay_p)
def _replay(ctx: Context, *operands: ir.Value, wires: int, widest: int) -> ops.Values:
    first, stop, integers, reals, *start = operands
    simulator = SimulatorCalls(ctx.walker.module, ctx.avals_out[0].dtype, wires, widest)
    state, is_fresh = start or map(ctx.empty, ctx.avals_out), ops.constant(not start, first.type)
    return simulator.apply(list(state), (integers, reals), first, stop, is_fresh)


@_lowers(primitives.rewind_p)
def _rewind(ctx: Context, *operands: ir.Value, wires: int, widest: int) -> ops.Values:
    first, stop, integers, reals, *states, slopes = operands
    simulator = SimulatorCalls(ctx.walker.module, ctx.avals_out[0].dtype, wires, widest, True)
    return simulator.undo(states, (integers, reals), slopes, first, stop)


@_lowers(primitives.overlaps_p)
def _overlaps(ctx: Context, masks: ir.Value, *states: ir.Value) -> ops.Values:
    return _simulator_for(ctx, ctx.avals_in[1]).overlaps(masks, states)


@_lowers(primitives.words_applied_p)
def _words_applied(
    ctx: Context, masks: ir.Value, weights: ir.Value, *state: ir.Value
) -> ops.Values:
    return _simulator_for(ctx, ctx.avals_in[2]).add_words(masks, weights, state)


def _simulator_for(ctx: Context, part: Aval) -> SimulatorCalls:
    return SimulatorCalls(ctx.walker.module, part.dtype, part.size.bit_length() - 1, 0)


@_lowers(primitives.opaque_function_p)
def _opaque_function(ctx: Context, *operands: ir.Value, call: OpaqueFunction) -> ops.Values:
    with at(ctx.equation):
        jaxpr = ctx.walker.trace(call.run, ctx.avals_in)
    return ctx.inline(jaxpr, operands)  # Unlike `ctx.call`, this keeps the line of each gate.
