"""The JAX primitives of quantum programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from barejax.core import jax_internals
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Effect, Primitive, core, dtypes
from barejax.quantum import steps
from barejax.quantum.compiler import dialect
from barejax.quantum.gates import Gate
from barejax.quantum.steps import Register

# A wire's position on the device, static or traced.
Wire = int | np.integer | Array
_Typing = tuple[Sequence[Aval], set[Effect]]  # The results of an equation, and its effects.


class QuantumEffect(jax_internals.effects.Effect):
    """The effect of acting on the qubits of the circuit that is running."""

    def __str__(self) -> str:
        return "Quantum"


class EntropyEffect(jax_internals.effects.Effect):
    """The effect of drawing a seed, which must be neither shared nor run again."""

    def __str__(self) -> str:
        return "Entropy"


quantum_effect, entropy_effect = QuantumEffect(), EntropyEffect()
jax_internals.allow_everywhere(QuantumEffect)
jax_internals.allow_everywhere(EntropyEffect)


@dataclass(eq=False)
class Owner:
    """The operator that some gates stand for. PennyLane may take it back after it has been made,
    to use it as an observable or as part of another operator."""

    withdrawn: bool = False

    def __repr__(self) -> str:
        return "Owner"


def real_dtype() -> np.dtype:
    return dtypes.canonicalize_dtype(float)


def _primitive(
    name: str, abstract_eval: Callable[..., object], multiple_results: bool = True
) -> Primitive:
    primitive = core.Primitive(f"barejax_{name}")
    primitive.multiple_results = multiple_results
    primitive.def_effectful_abstract_eval(abstract_eval)
    return primitive


def _acts(*_: object, **__: object) -> _Typing:
    return [], {quantum_effect}


def _circuit_type(
    *_: object, jaxpr: ClosedJaxpr, register: Register, dtype: DTypeLike, runner: str, capacity: Dim
) -> _Typing:
    own = []
    if runner == dialect.SIMULATOR:
        own = [*[((1 << register.wires,), dtype)] * 2, ((), dtype)]
    elif runner == dialect.TAPE:
        own = [((capacity * steps.INTEGERS,), np.int32), ((capacity * steps.REALS,), dtype)]
        own.append(((), np.int32))
    results = [core.ShapedArray(shape, np.dtype(element)) for shape, element in own]
    hidden = set() if runner == dialect.HARDWARE else {quantum_effect}
    return [*results, *jaxpr.out_avals], set(jaxpr.effects) - hidden


# Inside a circuit. `refuse_p` and `end_p` live only until its function has been traced.
gate_p = _primitive("gate", _acts)
measure_p = _primitive(
    "measure", lambda _, **__: (core.ShapedArray((), np.dtype(bool)), {quantum_effect}), False
)
refuse_p = _primitive("refuse", _acts)  # Raises `error`, or where its operand holds, if it has one.
end_p = _primitive("end", _acts)  # A terminal measurement has been made.
record_p = _primitive("record", _acts)

# Takes a seed, perhaps a state to start from, and the arguments of `jaxpr`. Gives the results of
# `quantum.amplitudes` or of `quantum.tape`, and then those of `jaxpr`.
circuit_p = _primitive("circuit", _circuit_type)
# Its operands only tie it to the iteration of a loop, or to the example of a `vmap`.
entropy_p = _primitive(
    "entropy",
    lambda *_, **__: (core.ShapedArray((2,), np.dtype(np.uint32)), {entropy_effect}),
    False,
)
restart_p = _primitive("restart", lambda *_, **__: ([], {entropy_effect}))  # Takes a stream's key.
# These take the bounds of some rows, and the tables. Then one takes a state, unless it starts from
# |0...0>. The other takes a state, its cotangent and the slopes, as `SimulatorCalls.undo` does.
replay_p = _primitive(
    "replay",
    lambda *given, wires, widest: ([core.ShapedArray((1 << wires,), given[3].dtype)] * 2, set()),
)
rewind_p = _primitive("rewind", lambda *given, wires, widest: (list(given[4:]), set()))
# These take the masks of some Pauli words. One goes on with two states, and the other with a weight
# for each word and a state, as `SimulatorCalls.overlaps` and `add_words` do.
overlaps_p = _primitive(
    "overlaps", lambda masks, *x: ([core.ShapedArray((masks.size // 2,), x[0].dtype)], set())
)
words_applied_p = _primitive("words_applied", lambda _, __, *state: (list(state), set()))
opaque_function_p = _primitive(
    "opaque_function", lambda *_, call: (list(call.results), set(call.effects))
)


def are_constant(numbers: object) -> bool:
    return not any(isinstance(leaf, core.Tracer) for leaf in jax.tree.leaves(numbers))


def as_scalar(value: ArrayLike | Dim, dtype: DTypeLike) -> Array | np.ndarray:
    """A constant stays one, so that the passes can see it."""
    if isinstance(value, core.Tracer) or core.is_symbolic_dim(value):
        return jnp.asarray(value).astype(dtype)
    return np.asarray(value).astype(dtype)[()]


def bind_gate(gate: Gate, owner: Owner | None = None) -> None:
    wires, controls, values = (
        [as_scalar(number, np.int32) for number in numbers]
        for numbers in (gate.wires, gate.controls, gate.values)
    )
    parameters = [as_scalar(parameter, real_dtype()) for parameter in gate.parameters]
    sizes = len(wires), len(parameters), len(controls)
    gate_p.bind(*wires, *parameters, *controls, *values, gate=gate.name, sizes=sizes, owner=owner)


def read_gate(operands: Sequence[object], params: dict[str, Any]) -> Gate:
    rest = iter(operands)
    sizes = (*params["sizes"], params["sizes"][-1])
    return Gate(params["gate"], *(tuple(next(rest) for _ in range(size)) for size in sizes))
