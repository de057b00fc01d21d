"""The devices that barejax stands in for."""

import os
from collections.abc import Callable
from functools import partial

import pennylane as qml

from barejax.capture import adapters
from barejax.quantum import primitives, steps
from barejax.quantum.frontend import seeds
from barejax.quantum.primitives import are_constant
from barejax.quantum.steps import Register

# By class, since a subclass, such as a transformed device, may do anything.
_NAMES = {
    "DefaultQubit": "default.qubit",
    "LightningQubit": "lightning.qubit",
    "ReferenceQubit": "reference.qubit",
    "DefaultMixed": "default.mixed",
}
_COPIES_OF_STATE = 2  # One for the steps, and one for what is measured.


def _is_ours(kind: type) -> bool:
    return kind.__name__ in _NAMES and kind.__module__.startswith("pennylane")


def require_supported(device: qml.devices.Device) -> None:
    if not _is_ours(type(device)):
        raise adapters.unsupported(
            f"barejax cannot stand in for the device {device.name}, a {type(device).__name__}",
            f"It simulates in place of a plain {', '.join(_NAMES.values())}. "
            'For hardware, export with `kind="qir"`.',
        )
    if getattr(device, "readout_err", None) is not None:
        raise adapters.unsupported(
            "this device has a `readout_prob`",
            "Apply `qml.BitFlip` to the wires that are measured.",
        )


def made(callee: Callable[..., object], *args: object, **kwargs: object) -> object:
    """The device that this call makes, or `NotImplemented` if it makes none of ours."""
    by_name = callee is qml.device
    name = (args[0] if args else kwargs.get("name")) if by_name else None
    if name not in _NAMES.values() and not (isinstance(callee, type) and _is_ours(callee)):
        return NotImplemented
    args, kwargs = (
        tuple(map(adapters.read_all, args)),
        {k: adapters.read_all(x) for k, x in kwargs.items()},
    )
    if not are_constant([args[by_name : by_name + 1], kwargs.get("wires")]):
        raise adapters.unsupported(
            "the wires of this device are known only at run time",
            "Make their number a static argument, with `static_argnums`.",
        )
    seed = {"seed": kwargs.pop("seed")} if "seed" in kwargs else {}
    return seeds.made_with(partial(callee, *args, **kwargs), **seed)


def require_room(register: Register) -> None:
    needed = _COPIES_OF_STATE * 2 * primitives.real_dtype().itemsize << register.wires
    memory, most = _memory(), steps.MOST_WIRES >> register.is_mixed
    if register.qubits > most or needed > memory:
        raise adapters.unsupported(
            f"simulating {register.qubits} qubits takes {needed >> 30} GiB of memory. This machine "
            f"has {memory / 2**30:.0f} GiB, and the simulator takes at most {most} qubits",
            'Use fewer wires, or export with `kind="qir"` for another simulator or for hardware.',
        )


def _memory() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):  # The allocation will then fail, or not.
        return float("inf")
