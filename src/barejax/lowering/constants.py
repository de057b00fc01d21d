"""Emits literals and closed-over arrays."""

from collections.abc import Hashable

import jax
import numpy as np
from jax.typing import ArrayLike

from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import Aval, core
from barejax.emit import ops, tensors, types
from barejax.lowering import folding
from barejax.mlir import ir


class Constants:
    """Builds small constants into the code, and turns large ones into extra inputs."""

    def __init__(self, entry: ir.Block, embed_limit: int | None) -> None:
        self.extra_inputs: list[np.ndarray] = []
        self.passed: list[tuple[ArrayLike, Aval]] = []  # What each of those was made from.
        self.small: dict[ir.Value, np.ndarray] = {}  # The items of those that can be folded.
        self._entry = entry
        self._embed_limit = embed_limit
        self._known: dict[tuple[Hashable, Hashable], tuple[object, ir.Value]] = {}

    def emit(self, constant: ArrayLike, aval: Aval, location: Location | None) -> ir.Value:
        if isinstance(constant, core.Tracer):
            raise CompileError(
                "the function uses a value that another JAX transformation is tracing",
                location,
                "Pass that value as an argument.",
            )
        if not types.is_supported(getattr(aval, "dtype", None)):
            raise CompileError(f"a constant of type {aval.str_short()} is not supported", location)
        if not folding.is_foldable(aval):
            return self._emit(constant, aval, _identity(constant))
        items = _as_array(constant, aval)
        value = self._emit(items, aval, (items.shape, items.tobytes()))
        self.small[value] = items
        return value

    def _emit(self, constant: ArrayLike, aval: Aval, identity: Hashable) -> ir.Value:
        element = types.element(aval.dtype)
        if not aval.shape:
            return ops.constant(_scalar(_as_array(constant, aval)), element)
        if 0 in aval.shape:
            return tensors.empty(aval.shape, element)
        key = identity, aval.dtype
        if key not in self._known:
            # Holding the constant keeps its id and its memory from being reused.
            self._known[key] = constant, self._array(_as_array(constant, aval), element)
            self.passed += [(constant, aval)] * (len(self.extra_inputs) - len(self.passed))
        return self._known[key][1]

    def _array(self, array: np.ndarray, element: ir.Type) -> ir.Value:
        type_ = types.tensor(array.shape, element)
        raw = array.reshape(-1).view(np.uint8).reshape(array.size, array.itemsize)
        with ir.InsertionPoint.at_block_begin(self._entry):
            if (raw[-1] == raw[0]).all() and (raw == raw[0]).all():
                return tensors.fill(ops.constant(_scalar(array.flat[0]), element), array.shape)
            if self._embed_limit is not None and array.nbytes > self._embed_limit:
                self.extra_inputs.append(array)
                return self._entry.add_argument(type_, ir.Location.current)
            return ops.value(
                "arith.constant", [], type_, value=tensors.dense_attribute(array, element)
            )


def _identity(constant: ArrayLike) -> Hashable:
    """From JAX 0.11, each use of a NumPy array may be a view of its own on the same items."""
    if isinstance(constant, np.ndarray):
        return constant.ctypes.data, constant.shape, constant.strides, constant.dtype
    return id(constant)


def _as_array(constant: ArrayLike, aval: Aval) -> np.ndarray:
    """A private row-major copy, with each PRNG key as one opaque element."""
    if types.is_key(aval.dtype):
        words = np.array(jax.random.key_data(constant), order="C")
        return words.view(f"V{aval.dtype.itemsize}").reshape(aval.shape)
    with np.errstate(all="ignore"):
        return np.array(np.asarray(constant).astype(aval.dtype, copy=False), order="C")


def _scalar(array: np.ndarray | np.generic) -> complex:
    if array.dtype.type is np.void:
        return int.from_bytes(array.tobytes(), "little")
    return array.item()
