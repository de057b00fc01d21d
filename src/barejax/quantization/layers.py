"""The int8 layers that have no weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.graph import Constant, Op, Value
from barejax.quantization.blocks import is_float, numbers
from barejax.quantization.epilogues import Epilogue
from barejax.quantization.grids import LOWEST, STEPS, Coded, Grid, Sums, added, table

EXTREMES = {
    "reduce_window_max": "max pool",
    "reduce_window_min": "min pool",
    "reduce_max": "max",
    "reduce_min": "min",
}


class Calibration(NamedTuple):
    """What the samples have shown of one block."""

    grids: Mapping[Value, Grid]
    means: Mapping[Value, np.ndarray]  # Of each item, where there are enough samples to tell.
    tables: Mapping[Value, np.ndarray]  # By a table's output: its floats, for each int8 input.
    trimmed: Collection[
        Value
    ]  # Those whose grids leave out what their reader would not tell apart.


@dataclass(eq=False)
class Layer(ABC):
    """Operations on floats that can run as one on integers."""

    kind: str
    ops: list[Op]
    inputs: list[Value]  # The floats that it takes in int8.

    @property
    def outputs(self) -> list[Value]:
        return self.ops[-1].outputs

    @property
    def indices(self) -> list[Value]:
        """The integers and masks that it takes as they are."""
        return []

    @abstractmethod
    def compute(
        self, operands: Sequence[Coded], indices: Sequence[Array], found: Calibration
    ) -> Sequence[Coded | Sums]:
        """Emits the integer code, and gives a result for each output."""


@dataclass(eq=False)
class Move(Layer):
    """Picks or rearranges items, which works on any grid: a slice, a maximum, a concatenation."""

    @property
    def indices(self) -> list[Value]:
        return [x for x in self.ops[0].inputs if not is_float(x)]

    @property
    def keeps_grid(self) -> bool:
        """Whether the grid of its input holds all that it gives."""
        constants = (x for x in self.ops[0].inputs if isinstance(x, Constant) and is_float(x))
        return len(self.inputs) == 1 and not any(numbers(x).any() for x in constants)

    @property
    def is_exact(self) -> bool:
        """Whether it only moves items, and so has nothing to report."""
        return self.keeps_grid and self.ops[0].name not in EXTREMES

    def compute(
        self, operands: Sequence[Coded], indices: Sequence[Array], found: Calibration
    ) -> Sequence[Coded]:
        (op,) = self.ops
        grid = operands[0].grid if self.keeps_grid else found.grids[self.outputs[0]]
        given = dict(zip(self.indices, indices))
        given |= {x: coded.as_int8(grid).array for x, coded in zip(self.inputs, operands)}
        arrays = [
            given[x]
            if x in given
            else jnp.broadcast_to(table(grid.nearest(numbers(x)), np.int8), x.aval.shape)
            for x in op.inputs
        ]
        return [Coded(result, grid) for result in op.apply(*arrays)]


@dataclass(eq=False)
class Lookup(Layer):
    """An elementwise function of one array, as a table of its 256 values."""

    def evaluate(self, points: Array) -> Array:
        """The function on floats of any shape."""
        values = {self.inputs[0]: points.astype(self.inputs[0].aval.dtype)}
        for op in self.ops:
            for x in op.inputs:
                if isinstance(x, Constant):
                    item = np.asarray(x.data, x.aval.dtype).flat[0]
                    values[x] = lax.full(points.shape, item, x.aval.dtype)
            (values[op.outputs[0]],) = op.apply(*(values[x] for x in op.inputs))
        return values[self.outputs[0]].astype(np.float32)

    def compute(
        self, operands: Sequence[Coded], indices: Sequence[Array], found: Calibration
    ) -> Sequence[Coded]:
        grid = found.grids[self.outputs[0]]
        entries = grid.nearest(found.tables[self.outputs[0]])
        places = lax.expand_dims(operands[0].array.astype(np.int32) - LOWEST, [-1])
        axes = lax.GatherDimensionNumbers((), (0,), (0,))
        return [Coded(lax.gather(entries, places, axes, (1,), mode="promise_in_bounds"), grid)]


@dataclass(eq=False)
class Arithmetic(Layer):
    """A layer that works out int32 sums, and then its epilogue."""

    epilogue: Epilogue = field(default_factory=Epilogue)

    def compute(
        self, operands: Sequence[Coded], indices: Sequence[Array], found: Calibration
    ) -> Sequence[Sums]:
        return [self.epilogue.finish(self.sums(operands, found))]

    def sums(self, operands: Sequence[Coded], found: Calibration) -> Sums:
        return added(self.terms(operands), self.epilogue.gain, self.epilogue.offset)

    def terms(self, operands: Sequence[Coded]) -> list[Sums]:
        """What to add up. As it stands, the layer is only an epilogue."""
        return [operand.sums() for operand in operands]


class Difference(Arithmetic):
    def terms(self, operands: Sequence[Coded]) -> list[Sums]:
        first, second = super().terms(operands)
        return [first, replace(second, scale=-second.scale)]


class Multiplication(Arithmetic):
    def terms(self, operands: Sequence[Coded]) -> list[Sums]:
        x, y = operands
        return [Sums(x.centred() * y.centred(), x.grid.scale * y.grid.scale, STEPS**2)]


class Pooling(Arithmetic):
    """A sum over axes or windows. Its epilogue makes a mean of it."""

    def terms(self, operands: Sequence[Coded]) -> list[Sums]:
        (x,), op = operands, self.ops[0]
        return [Sums(op.apply(x.centred())[0], x.grid.scale, STEPS * pool_size(op))]


def pool_size(op: Op) -> int:
    shape = op.inputs[0].aval.shape
    return math.prod(op.params.get("window_dimensions") or (shape[k] for k in op.params["axes"]))
