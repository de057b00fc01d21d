"""Refuses a store to an outer container that no snapshot shows, as only the trace would make it."""

import ctypes
from collections.abc import Sequence

from barejax.capture.state import meaning, outer, owners
from barejax.capture.state.outer import Caller, Outer
from barejax.capture.state.owners import Heap
from barejax.capture.state.session import unsupported

_C_DATA = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union, ctypes._Pointer)
_CHANGING = frozenset(
    """__delitem__ __iadd__ __imul__ __ior__ __setitem__ add append byteswap clear delitem discard
    extend fill frombytes fromfile fromlist iadd insert insort insort_left insort_right pack_into
    pop popitem put remove reverse setdefault setitem sort update""".split()  # noqa: SIM905
)


def refuse(owner: object) -> None:
    """To be called before a store to `owner`."""
    if not owners.hides_items(owner) and not isinstance(owner, _C_DATA):
        return
    is_once = Outer.current().caller is Caller.JAX and not meaning.is_numpy()  # As under `jax.jit`.
    if _outlives_call(owner) and not is_once:
        raise unsupported(
            f"this {type(owner).__name__} outlives the call, and compiled code cannot change it",
            "Keep the values in a list, a dict, an attribute or a NumPy array of numbers.",
        )


def refuse_call(name: str, operands: Sequence[object]) -> None:
    """For a library's function, or a method with its object as the first of `operands`."""
    if name in _CHANGING and operands:
        refuse(operands[0])


def _outlives_call(owner: object) -> bool:
    if outer.is_known(owner) or id(owner) in Heap.current().statics:
        return True
    wholes = (getattr(owner, name, None) for name in ("base", "obj", "_b_base_"))
    return any(whole is not None and _outlives_call(whole) for whole in wholes)
