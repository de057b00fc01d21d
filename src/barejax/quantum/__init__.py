"""PennyLane circuits, compiled together with the code around them.

`frontend` turns a QNode into a jaxpr of gates, `program` runs, measures and differentiates that
jaxpr, and `compiler` takes the `quantum` MLIR dialect to state-vector kernels. `qir` writes a
circuit out for others to run.
"""

from barejax.capture import adapters

adapters.register_adapter("pennylane", "barejax.quantum.frontend.adapter")
