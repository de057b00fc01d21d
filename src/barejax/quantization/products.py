"""Matrix products and convolutions in int8."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.graph import Constant, Op, Value
from barejax.core.errors import ArgumentError
from barejax.quantization.blocks import is_quantizable, location, numbers, variables
from barejax.quantization.epilogues import Readers, epilogue_of
from barejax.quantization.grids import HIGHEST, LARGEST_SUM, STEPS, Coded, Sums, table
from barejax.quantization.layers import Arithmetic, Calibration

PRODUCTS = frozenset(("dot_general", "conv_general_dilated"))


def _relabelled(array: np.ndarray, axes: Mapping[int, int], rank: int) -> np.ndarray:
    """`array` with `rank` axes, each of `axes` moved to its place. The others have a size of 1."""
    if not array.ndim:
        return array
    shape = [1] * rank
    for old, new in axes.items():
        shape[new] = array.shape[old]
    order = sorted(range(array.ndim), key=lambda axis: axes.get(axis, -1))
    return array.transpose(order).reshape(shape)


@dataclass(eq=False)
class Product(Arithmetic):
    """A layer that is worth quantising its inputs for."""


class Weighted(Product):
    """A product of an array and constant weights, which get a scale for each output channel."""

    @property
    def weights(self) -> Value:
        return next(x for x in self.ops[0].inputs if isinstance(x, Constant))

    @property
    @abstractmethod
    def channels(self) -> dict[int, int]:
        """For each axis of the weights that is not summed, that of the result."""

    @property
    @abstractmethod
    def features(self) -> tuple[int, ...]:
        """The axes of the input along which its items meet different weights."""

    @abstractmethod
    def beside_weights(self, array: np.ndarray) -> np.ndarray:
        """Lines up a number for each of the input's features with the weights that it meets."""

    @abstractmethod
    def multiply(self, x: Coded, weights: np.ndarray) -> Array:
        """The int32 product of the integers as they are stored."""

    def coverage(self) -> np.ndarray:
        """For each weight, the share of its products that are not with padding."""
        return np.ones(())

    @property
    def summed(self) -> tuple[int, ...]:
        return tuple(k for k in range(self.weights.aval.ndim) if k not in self.channels)

    def _by_channel(self, array: np.ndarray) -> np.ndarray:
        axes = {of_result: of_weights for of_weights, of_result in self.channels.items()}
        return _relabelled(array, axes, self.weights.aval.ndim)

    def _for_result(self, array: np.ndarray) -> np.ndarray:
        return _relabelled(array, self.channels, self.ops[0].outputs[0].aval.ndim)

    def folded_weights(self) -> np.ndarray:
        return numbers(self.weights) * self._by_channel(self.epilogue.gain)

    def sums(self, operands: Sequence[Coded], found: Calibration) -> Sums:
        (x,) = operands

        def summed(array: np.ndarray) -> np.ndarray:
            return np.sum(array, self.summed, keepdims=True)

        # The weights for one step of the input, which may differ by feature.
        exact = self.folded_weights() * self.beside_weights(x.grid.scale)
        bias = self._by_channel(self.epilogue.offset)
        # A channel whose bias dwarfs its weights gets a coarser step, so that its sum still fits.
        reach = 2 * STEPS * summed(np.abs(exact)) + np.abs(bias)
        step = np.max(np.abs(exact), self.summed, keepdims=True) / HIGHEST
        step = np.maximum(step, reach / LARGEST_SUM)
        divisor = np.where(step > 0, step, 1)
        weights, bias = np.rint(exact / divisor), bias / divisor
        if (mean := found.means.get(self.inputs[0])) is not None:
            # Rounding the weights moves the mean of each channel, and the bias moves it back.
            others = tuple(k for k in range(mean.ndim) if k not in self.features)
            typical = self.beside_weights(np.mean(mean / x.grid.scale, others, keepdims=True))
            bias = bias - summed((weights - exact / divisor) * typical * self.coverage())
        bound = np.max(STEPS * summed(np.abs(weights)) + np.abs(bias)) + 1
        bias = self._for_result(np.rint(bias) - x.grid.zero_point * summed(weights))
        total = self.multiply(x, np.array(weights, np.int8, order="C"))
        return Sums(total + table(bias), self._for_result(step), bound)


class Dense(Weighted):
    def _axes(self, side: int) -> tuple[Sequence[int], Sequence[int], list[int]]:
        """The summed, batch and free axes of an operand."""
        summed, batch = (pair[side] for pair in self.ops[0].params["dimension_numbers"])
        rank = self.ops[0].inputs[side].aval.ndim
        return summed, batch, [k for k in range(rank) if k not in (*summed, *batch)]

    @property
    def _side(self) -> int:
        """Which operand the weights are."""
        return self.ops[0].inputs.index(self.weights)

    @property
    def channels(self) -> dict[int, int]:
        _, batch, free = self._axes(self._side)
        start = len(batch) + self._side * len(self._axes(0)[2])
        return {**dict(zip(batch, range(start))), **{x: start + k for k, x in enumerate(free)}}

    @property
    def features(self) -> tuple[int, ...]:
        summed, batch, _ = self._axes(1 - self._side)
        return (*summed, *batch)

    def beside_weights(self, array: np.ndarray) -> np.ndarray:
        summed, batch, _ = self._axes(self._side)
        axes = dict(zip(self.features, (*summed, *batch)))
        return _relabelled(array, axes, self.weights.aval.ndim)

    def multiply(self, x: Coded, weights: np.ndarray) -> Array:
        axes = self.ops[0].params["dimension_numbers"]
        if self._side:
            return lax.dot_general(x.array, weights, axes, preferred_element_type=np.int32)
        return lax.dot_general(weights, x.array, axes, preferred_element_type=np.int32)


class Convolution(Weighted):
    @property
    def _specs(self) -> lax.ConvDimensionNumbers:
        return self.ops[0].params["dimension_numbers"]

    @property
    def channels(self) -> dict[int, int]:
        return {self._specs.rhs_spec[0]: self._specs.out_spec[1]}

    @property
    def features(self) -> tuple[int, ...]:
        return (self._specs.lhs_spec[1],)

    def beside_weights(self, array: np.ndarray) -> np.ndarray:
        if array.size == 1:
            return array.reshape(())
        aval, (outputs, inputs, *_) = self.weights.aval, self._specs.rhs_spec
        groups = array.reshape(-1, aval.shape[inputs])
        rows = np.repeat(groups, aval.shape[outputs] // len(groups), axis=0)
        return _relabelled(rows, {0: outputs, 1: inputs}, aval.ndim)

    def coverage(self) -> np.ndarray:
        op, aval, shares = self.ops[0], self.weights.aval, np.ones(())
        for k, (of_input, of_weights, of_result) in enumerate(zip(*(x[2:] for x in self._specs))):
            taps = np.arange(aval.shape[of_weights]) * op.params["rhs_dilation"][k]
            starts = np.arange(op.outputs[0].aval.shape[of_result]) * op.params["window_strides"][k]
            places = taps[:, None] + starts - op.params["padding"][k][0]
            items = np.arange(op.inputs[0].aval.shape[of_input]) * op.params["lhs_dilation"][k]
            shares = shares * _relabelled(
                np.isin(places, items).mean(1), {0: of_weights}, aval.ndim
            )
        return shares

    def multiply(self, x: Coded, weights: np.ndarray) -> Array:
        params, array = self.ops[0].params, x.array
        margins = [(0, 0, 0)] * array.ndim
        edges = zip(self._specs.lhs_spec[2:], params["padding"], params["lhs_dilation"])
        for axis, (low, high), dilation in edges:
            margins[axis] = low, high, dilation - 1
        if any(map(any, margins)):
            array = lax.pad(array, np.int8(x.grid.zero_point), margins)
        return lax.conv_general_dilated(
            array,
            jnp.asarray(weights),
            params["window_strides"],
            "VALID",
            rhs_dilation=params["rhs_dilation"],
            dimension_numbers=self._specs,
            feature_group_count=params["feature_group_count"],
            preferred_element_type=np.int32,
        )


class Bilinear(Product):
    """A product of two arrays that both come at run time, as in attention."""

    def terms(self, operands: Sequence[Coded]) -> list[Sums]:
        (x, y), op = operands, self.ops[0]
        axes, count = op.params["dimension_numbers"], _length(op)
        total = lax.dot_general(x.array, y.array, axes, preferred_element_type=np.int32)
        start = len(axes[1][0])
        for (own, other), summed, batch in zip([(x, y), (y, x)], *axes):
            free = [k for k in range(own.array.ndim) if k not in (*summed, *batch)]
            if other.grid.zero_point:
                moved = lax.transpose(own.array, (*batch, *free, *summed))
                sums = jnp.sum(moved, range(len(batch) + len(free), moved.ndim), np.int32)
                places = (*range(len(batch)), *range(start, start + len(free)))
                total -= lax.broadcast_in_dim(other.grid.zero_point * sums, total.shape, places)
            start += len(free)
        total += count * x.grid.zero_point * y.grid.zero_point
        return [Sums(total, x.grid.scale * y.grid.scale, count * STEPS**2)]


def _length(op: Op) -> int:
    """How many terms each sum of a `dot_general` has."""
    return math.prod(op.inputs[0].aval.shape[k] for k in op.params["dimension_numbers"][0][0])


def obstacle(op: Op) -> str | None:
    """Why this product cannot run in int8."""
    if not all(map(is_quantizable, [*op.inputs, *op.outputs])):
        return "it is not of real arrays with fixed sizes"
    if op.name == "dot_general":
        is_long = len(variables(op.inputs)) == 2 and _length(op) * STEPS**2 > LARGEST_SUM
        return "its sums could overflow int32" if is_long else None
    if variables(op.inputs) != op.inputs[:1]:
        return "its kernel is not a constant"
    return "it has batch groups" if op.params["batch_group_count"] > 1 else None


def product_layer(op: Op, readers: Readers) -> Product:
    inputs = variables(op.inputs)
    layer: Product
    if len(inputs) == 2:
        layer, axes = Bilinear("product", [op], inputs), []
    else:
        is_dense = op.name == "dot_general"
        layer = Dense("dense", [op], inputs) if is_dense else Convolution("conv", [op], inputs)
        if not np.isfinite(numbers(layer.weights)).all():
            remedy = "int8 has neither. Check whether training has diverged."
            raise ArgumentError("these weights hold NaN or infinity", location(op), remedy)
        axes = list(layer.channels.values())
    layer.epilogue = epilogue_of(op.outputs[0], readers, axes)
    layer.ops += layer.epilogue.ops
    return layer
