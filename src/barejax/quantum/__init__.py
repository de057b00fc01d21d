"""Compiles PennyLane circuits together with the classical code around them.

`adapter` intercepts PennyLane, `frontend` turns a QNode into a jaxpr of gates, and `program` runs,
measures and differentiates that jaxpr. `rules` lowers it to the `quantum` MLIR dialect, which
`compiler` takes to state-vector kernels. `qir` writes a circuit out for others to run.
"""

from barejax.capture import adapters

adapters.register_adapter("pennylane", "barejax.quantum.adapter")
