"""The simulator's functions, as a library for programs to call."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from barejax.core.options import Options
from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline import libraries
from barejax.quantum import steps
from barejax.quantum.simulator import bits, language, sweeps
from barejax.quantum.simulator.kernels import Amplitudes
from barejax.quantum.simulator.language import (
    INT,
    Cells,
    CellsOf,
    counting,
    integer,
    otherwise,
    when,
)
from barejax.quantum.simulator.pending import StepTables
from barejax.quantum.simulator.scans import PauliTask, Scans
from barejax.quantum.steps import INTEGERS, REALS, Kind

_FUNCTIONS = ("apply", "undo", "measure", "overlaps", "add_words")
_STEP_WORK, _AMPLITUDE_WORK = (
    3000,
    16,
)  # In the units of `cost_model`: for each step, and its amplitudes.


def name_for(dtype: np.dtype) -> str:
    return f"quantum_{np.dtype(dtype).name}"


class SimulatorCalls:
    """Emits a program's calls of the simulator. A state and the tables are two tensors each."""

    def __init__(
        self, module: ir.Module, dtype: np.dtype, wires: int, widest: int, goes_back: bool = False
    ) -> None:
        """`widest` is the most wires of a dense step."""
        needs = {"wires": wires, "widest": widest, "goes_back": int(goes_back)}
        self._calls = libraries.LibraryCalls(module, name_for(dtype), needs)
        self._dtype, self._wires = dtype, wires

    def apply(self, state: ops.Values, tables: ops.Values, *scalars: ir.Value) -> list[ir.Value]:
        """The state after the rows between two bounds. Unless the third of the `scalars` is 0, it
        starts as |0...0>."""
        return self._call("apply", [*state, *tables, *scalars], (0, 1), steps=_rows(tables))

    def undo(
        self, states: ops.Values, tables: ops.Values, slopes: ir.Value, *bounds: ir.Value
    ) -> list[ir.Value]:
        """A state and its cotangent before the rows between two `bounds`, and `slopes` with the
        derivatives by their angles and matrices added. It is laid out as the table of those is."""
        operands = [*states, *tables, slopes, *bounds]
        return self._call("undo", operands, (0, 1, 2, 3, 6), steps=3 * _rows(tables))

    def measure(
        self, state: ops.Values, tables: ops.Values, scalars: Sequence[Number | int]
    ) -> list[ir.Value]:
        """Takes the scalars of `_Simulator.measure`. Gives its `found`, and the tables."""
        values = [integer(x).value for x in scalars]
        return self._call("measure", [*state, *tables, *values], (2, 3), [2])

    def overlaps(self, masks: ir.Value, states: ops.Values) -> list[ir.Value]:
        """For each of the Pauli words that `masks` lists, the real part of <left| word |right>."""
        count = masks.type.shape[0] // 2
        return self._call("overlaps", [masks, *states, integer(count).value], (), [count], count)

    def add_words(self, masks: ir.Value, weights: ir.Value, state: ops.Values) -> list[ir.Value]:
        """Their weighted sum times the state."""
        count = weights.type.shape[0]
        operands = [masks, weights, *state, integer(count).value]
        return self._call("add_words", operands, (), [1 << self._wires] * 2, count)

    def _call(
        self,
        name: str,
        operands: ops.Values,
        updates: Sequence[int],
        sizes: Sequence[int] = (),
        steps: int = 1,
    ) -> list[ir.Value]:
        outputs = [types.tensor([size], types.element(self._dtype)) for size in sizes]
        work = steps * (_STEP_WORK + (_AMPLITUDE_WORK << self._wires))
        return self._calls.call(
            name, [*operands, integer(self._wires).value], updates, outputs, work
        )


def _rows(tables: ops.Values) -> int:
    return max(tables[0].type.shape[0] // INTEGERS, 1)


class _Simulator:
    """The bodies of the functions."""

    def __init__(self, sweeper: sweeps.Sweeper) -> None:
        self._sweeper, self._dtype = sweeper, sweeper.dtype
        self._scalar, self._vector = (Scans(self._dtype, lanes) for lanes in (1, sweeper.lanes))

    def apply(
        self,
        state: Amplitudes,
        tables: StepTables,
        first: Number,
        stop: Number,
        fresh: Number,
        wires: Number,
    ) -> None:
        with when(fresh != 0):
            self._scanning(wires, lambda scans: scans.clear(state, wires))
            state.real[0] = 1
        on, touched = (
            sweeps.Operands(state, state, tables, tables.reals),
            (fresh != 0).where(0, integer(-1)),
        )
        self._sweeper.run(on, first, stop, wires, touched, integer(0))

    def undo(self, on: sweeps.Operands, first: Number, stop: Number, wires: Number) -> None:
        self._sweeper.run(on, first, stop, wires, integer(-1), integer(1))

    def measure(
        self,
        state: Amplitudes,
        tables: StepTables,
        qubits: Number,
        bit: Number,
        wanted: Number,
        resets: Number,
        uniform: Number,
        wires: Number,
        found: Cells,
    ) -> None:
        """Finds the outcome and its chance, and starts the tables with the collapse to it.

        The outcome is the `wanted` one unless that is negative. For a density matrix, which has
        more `wires` than `qubits`, `bit` is among those of the columns.
        """
        halves = Cells.on_stack(self._dtype, 2)
        halves.write([0, 0])
        with when(qubits == wires):
            self._scanning(wires, lambda scans: scans.add_squares(state, wires, bit, halves))
        with otherwise(), counting(1 << qubits) as k:
            halves[bits.has(k, bit).cast("arith.extui", INT)] += state.real[k << qubits | k]
        of_zero, of_one = halves.read(2)
        outcome = (wanted < 0).where(uniform * (of_zero + of_one) < of_one, wanted != 0)
        weight = outcome.where(of_one, of_zero)
        found.write([outcome.where(1, weight.like(0)), weight / (of_zero + of_one)])
        scale = 1 / weight.apply("math.sqrt")
        low, high = outcome.where(0, scale), outcome.where(scale, 0)
        moved, kept = (resets != 0).where(high, 0), (resets != 0).where(0, high)
        with counting((qubits == wires).where(1, integer(2))) as k:
            wire = bit << k * qubits
            (tables.integers + k * INTEGERS).write([wire, wire, 0, 0, Kind.FIXED])
            (tables.reals + k * REALS).write([low, 0, moved, 0, kept, 0, 0, 0, 0])

    def overlaps(
        self,
        masks: Cells,
        left: Amplitudes,
        right: Amplitudes,
        count: Number,
        wires: Number,
        found: Cells,
    ) -> None:
        task = PauliTask(masks, found, left, right, _listed(count, wires))
        self._scanning(wires, lambda scans: scans.overlaps(task))

    def add_words(
        self,
        masks: Cells,
        weights: Cells,
        state: Amplitudes,
        count: Number,
        wires: Number,
        made: Amplitudes,
    ) -> None:
        task = PauliTask(masks, weights, made, state, _listed(count, wires))
        self._scanning(wires, lambda scans: scans.add_words(task))

    def _scanning(self, wires: Number, emit: Callable[[Scans], None]) -> None:
        if not self._sweeper.has_vectors:
            return emit(self._scalar)
        with when(wires >= self._sweeper.lane_wires):
            emit(self._vector)
        with otherwise():
            emit(self._scalar)


def _listed(*numbers: Number) -> Cells:
    array = Cells.on_stack(INT, len(numbers))
    array.write(numbers)
    return array


def _define(dtype: np.dtype, module: ir.Module, options: Options, needs: libraries.Needs) -> None:
    needs = needs or {"wires": steps.MOST_WIRES, "widest": steps.MOST_DENSE_WIRES, "goes_back": 1}
    lanes, goes_back = sweeps.lanes_for(options.target, dtype), bool(needs["goes_back"])
    simulator = _Simulator(sweeps.Sweeper(dtype, lanes, needs["wires"], needs["widest"], goes_back))
    integers, reals = CellsOf(INT), CellsOf(dtype)
    state, tables = Amplitudes._make([reals] * 2), StepTables._make([integers, reals])
    signatures = {
        "apply": [state, tables, *[INT] * 4],
        "undo": [sweeps.Operands._make([state, state, tables, reals]), *[INT] * 3],
        "measure": [state, tables, *[INT] * 4, dtype, INT, reals],
        "overlaps": [integers, state, state, INT, INT, reals],
        "add_words": [integers, reals, state, INT, INT, state],
    }
    with language.writing(module, options):
        for name in (x for x in _FUNCTIONS if goes_back or x != "undo"):
            symbol = libraries.symbol(name_for(dtype), name)
            language.define_entry(symbol, getattr(simulator, name), *signatures[name])


for _dtype in map(np.dtype, (np.float32, np.float64)):
    _library = libraries.SharedLibrary(_FUNCTIONS, functools.partial(_define, _dtype))
    libraries.LIBRARIES[name_for(_dtype)] = _library
