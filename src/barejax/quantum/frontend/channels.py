"""Noise channels as superoperators, which multiply a density matrix that is read row by row."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from barejax.quantum.primitives import are_constant

CHANNELS = (qml.operation.Channel, qml.QubitDensityMatrix)
_TOLERANCE = 1e-4


def superoperator(channel: Operator, require: Callable[[Any, str], None]) -> Any:
    """`require` is told the condition under which its parameters are not valid."""
    numpy: Any = np if are_constant(channel.data) else jnp
    size = 1 << len(channel.wires)
    identity = np.eye(size).ravel()
    if isinstance(channel, qml.QubitDensityMatrix):  # It replaces the state of its wires.
        matrix = numpy.outer(numpy.asarray(channel.data[0]).ravel(), identity)
    else:
        kraus = numpy.stack([numpy.asarray(x) for x in channel.kraus_matrices()])
        products = kraus[:, :, None, :, None] * kraus.conj()[:, None, :, None, :]
        matrix = products.sum(axis=0).reshape(size**2, size**2)
    # A probability that is out of range leaves a NaN.
    error = abs(matrix[:: size + 1].sum(axis=0) - identity).max()
    require(
        ~(error <= _TOLERANCE),
        f"{channel.name} does not keep the trace, or has a probability outside [0, 1]",
    )
    return matrix
