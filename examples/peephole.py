"""A peephole pass: a division by a power of two becomes a multiplication, which is exact."""

import numpy as np
from barejax.mlir.dialects import arith

import barejax

POWERS_OF_TWO = {2.0**k for k in range(-14, 15)}  # Every float type holds their reciprocals.


def multiply_by_reciprocal(division):
    divisor = division.rhs.owner
    if not isinstance(divisor, arith.ConstantOp) or divisor.literal_value not in POWERS_OF_TWO:
        return None
    return arith.mulf(division.lhs, arith.constant(divisor.type, 1 / divisor.literal_value))


@barejax.jit(passes=[barejax.Pass({"arith.divf": multiply_by_reciprocal})])
def scale(x):
    return x / 8 + x / 3


if __name__ == "__main__":
    x = np.arange(8, dtype=np.float32)
    print(scale.lower(x).as_text("optimized"))
    print(scale(x))
