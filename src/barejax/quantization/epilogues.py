"""What a layer takes in of the operations after it: biases, batch normalisation and ReLU."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jax import Array

from barejax.autodiff.graph import Constant, Node, Op, Value
from barejax.quantization.blocks import compact, is_quantizable, numbers, variables
from barejax.quantization.grids import Sums

# The nodes that read each value. None stands for the block's results.
Readers = Mapping[Value, Sequence[Node | None]]

RESHAPES = frozenset(("reshape", "squeeze", "broadcast_in_dim", "transpose"))
_MASK = 1e4


def is_mask(constant: np.ndarray) -> bool:
    """Whether it holds a stand-in for infinity, beside which a grid would lose all else."""
    return not (np.abs(constant) < _MASK).all()


@dataclass(frozen=True)
class Epilogue:
    """`clip(gain * x + offset, low, high)`, and then `reshapes`. All of it stands for `ops`."""

    gain: np.ndarray = field(default_factory=lambda: np.ones(()))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(()))
    low: float = -np.inf
    high: float = np.inf
    reshapes: tuple[Op, ...] = ()
    ops: tuple[Op, ...] = ()

    def finish(self, sums: Sums) -> Sums:
        """Adds the clip and the reshapes to `sums`, which has the gain and the offset in it."""

        def arrange(x: Array) -> Array:
            for op in self.reshapes:
                (x,) = op.apply(x)
            return x

        return replace(sums, low=self.low, high=self.high, arrange=arrange)

    def then(self, op: Op, start: Value, axes: Collection[int]) -> "Epilogue | None":
        """With `op` too, if it fits. Its constants may vary along these `axes` of `start`."""
        operands = variables(op.inputs)
        if len(operands) != 1 or len(op.outputs) != 1 or not is_quantizable(op.outputs[0]):
            return None
        if op.outputs[0].aval.size != start.aval.size or not is_quantizable(operands[0]):
            return None
        longer = replace(self, ops=(*self.ops, op))
        if op.name in RESHAPES:
            return replace(longer, reshapes=(*self.reshapes, op))
        if op.name == "convert_element_type":
            return longer
        if op.name not in ("add", "sub", "mul", "div", "neg", "max", "min", "clamp"):
            return None
        given = [self._pulled(x, op, start) if isinstance(x, Constant) else None for x in op.inputs]
        sizes = (enumerate(x.shape) for x in given if x is not None)
        if any(size > 1 and axis not in axes for shape in sizes for axis, size in shape):
            return None
        return longer._after(op.name, given)

    def _after(self, name: str, given: Sequence[np.ndarray | None]) -> "Epilogue | None":
        """`given` has the operation's constants, and None in the place of its variable."""
        constants = [x for x in given if x is not None]
        one, zero, endless = np.ones(()), np.zeros(()), np.asarray(np.inf)
        match name, [x is None for x in given].index(True):
            case "add", _:
                return self._scaled(one, constants[0])
            case "sub", 0:
                return self._scaled(one, -constants[0])
            case "sub", 1:
                return self._scaled(-one, constants[0])
            case "mul", _:
                return self._scaled(constants[0], zero)
            case "div", 0 if constants[0].all():
                return self._scaled(1 / constants[0], zero)
            case "neg", _:
                return self._scaled(-one, zero)
            case "max", _:
                return self._clipped(constants[0], endless)
            case "min", _:
                return self._clipped(-endless, constants[0])
            case "clamp", 1:
                return self._clipped(*constants)
        return None

    def _scaled(self, gain: np.ndarray, offset: np.ndarray) -> "Epilogue | None":
        if not np.isfinite(gain).all() or is_mask(offset):
            return None
        low, high = self.low, self.high
        if np.isfinite([low, high]).any():
            if gain.size > 1 or offset.size > 1 or not gain.all():
                return None
            low, high = sorted(x * gain.item() + offset.item() for x in (low, high))
        offset = self.offset * gain + offset
        return replace(self, gain=self.gain * gain, offset=offset, low=low, high=high)

    def _clipped(self, low: np.ndarray, high: np.ndarray) -> "Epilogue | None":
        if low.size > 1 or high.size > 1 or not low.item() <= high.item():
            return None
        new_low, new_high = np.clip([self.low, self.high], low.item(), high.item()).tolist()
        return replace(self, low=new_low, high=new_high)

    def _pulled(self, constant: Value, op: Op, start: Value) -> np.ndarray:
        """An operand of `op`, as it would be laid out before the reshapes."""
        array = compact(numbers(constant))
        if array.size == 1:
            return array.reshape(())
        places = np.arange(start.aval.size).reshape(start.aval.shape)
        for step in self.reshapes:
            places = _reshaped(places, step)
        pulled = np.empty(start.aval.size)
        pulled[places] = np.broadcast_to(array, op.outputs[0].aval.shape)
        return compact(pulled.reshape(start.aval.shape))


def _reshaped(array: np.ndarray, op: Op) -> np.ndarray:
    order = op.params.get("permutation") or op.params.get("dimensions")
    if op.name == "broadcast_in_dim":
        order = np.argsort(op.params["broadcast_dimensions"])
    if op.name != "squeeze" and order is not None:
        array = array.transpose(order)
    return array.reshape(op.outputs[0].aval.shape)


def epilogue_of(
    start: Value, readers: Readers, axes: Collection[int], first: Op | None = None
) -> Epilogue:
    """The longest run of operations on `start`, each the only reader of the one before.

    It begins with `first` if that is given, whatever else reads `start`.
    """
    best = current = Epilogue()
    following: Sequence[Node | None] = [first] if first else readers[start]
    while len(following) == 1 and isinstance(op := following[0], Op):
        if (longer := current.then(op, start, axes)) is None:
            break
        current, following = longer, readers[op.outputs[0]]
        if op.name not in RESHAPES:
            best = current
    return best
