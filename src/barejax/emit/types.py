"""MLIR types for NumPy and JAX ones."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.mlir import ir

DYNAMIC = -(2**63)  # MLIR's mark for a size, stride or offset that is not static.

_FLOATS = {
    np.dtype(np.float16): ir.F16Type,
    np.dtype(jnp.bfloat16): ir.BF16Type,
    np.dtype(np.float32): ir.F32Type,
    np.dtype(np.float64): ir.F64Type,
}


def is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def kind(dtype: Any) -> str:
    """NumPy's letter for a dtype: b, i, u, f or c. A PRNG key is one wide unsigned integer."""
    if is_key(dtype):
        return "u"
    return "f" if dtype in _FLOATS else dtype.kind


def is_supported(dtype: Any) -> bool:
    if is_key(dtype):
        return True
    if not isinstance(dtype, np.dtype):
        return False
    return kind(dtype) in "biuc" or dtype in _FLOATS


def real_dtype(dtype: Any) -> np.dtype:
    """The dtype of the parts of a complex one."""
    return np.dtype(jnp.finfo(dtype).dtype)


def integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def index() -> ir.Type:
    return ir.IndexType.get()


def pointer() -> ir.Type:
    return ir.Type.parse("!llvm.ptr")


def element(dtype: Any) -> ir.Type:
    match kind(dtype):
        case "f":
            return _FLOATS[dtype].get()
        case "b":
            return integer(1)
        case "c":
            return ir.ComplexType.get(element(real_dtype(dtype)))
    return integer(8 * dtype.itemsize)


def _sizes(shape: Sequence[Any]) -> list[int]:
    return [int(size) if isinstance(size, int | np.integer) else DYNAMIC for size in shape]


def tensor(shape: Sequence[Any], element_type: ir.Type) -> ir.Type:
    """Every entry of `shape` that is not an integer is dynamic."""
    return ir.RankedTensorType.get(_sizes(shape), element_type)


def memref(shape: Sequence[Any], element_type: ir.Type) -> ir.Type:
    return ir.MemRefType.get(_sizes(shape), element_type)


def of_aval(aval: Any) -> ir.Type:
    """An array of rank 0 is a plain scalar, and any other a tensor."""
    scalar = element(aval.dtype)
    return tensor(aval.shape, scalar) if aval.shape else scalar


def with_lanes(scalar: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType.get([lanes], scalar) if lanes > 1 else scalar


def lanes_of(type_: ir.Type) -> int:
    return type_.shape[0] if isinstance(type_, ir.VectorType) else 1


def scalar_of(type_: ir.Type) -> ir.Type:
    """The element type of a vector, tensor or memref; any other type is its own."""
    return getattr(type_, "element_type", type_) if not isinstance(type_, ir.ComplexType) else type_


def byte_size(scalar: ir.Type) -> int:
    if isinstance(scalar, ir.ComplexType):
        return 2 * byte_size(scalar.element_type)
    return 8 if isinstance(scalar, ir.IndexType) else (scalar.width + 7) // 8
