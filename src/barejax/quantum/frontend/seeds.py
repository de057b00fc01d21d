"""Finds the stream of random numbers that a device's seed asks for."""

import hashlib
import itertools
import weakref
from collections.abc import Callable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from jax.typing import ArrayLike

from barejax.capture import adapters
from barejax.core.jax_internals import core
from barejax.quantum.program.streams import SeedStream

_WORD = (1 << 32) - 1
_TWISTER_WORDS, _TWISTER_LAG, _TWISTER_MATRIX = 624, 397, 0x9908B0DF
_MOST_HISTORY = 1 << 18
_DEFAULT_SEEDS, _LIGHTNING_SEEDS = 10**7, 2**31 - 1  # What the devices draw is below these.

# Devices that were given one generator share its stream.
_of_devices: weakref.WeakKeyDictionary[qml.devices.Device, SeedStream] = weakref.WeakKeyDictionary()
_unseeded = itertools.count()


def source_of(
    device: qml.devices.Device, *numbers: ArrayLike
) -> Callable[[Sequence[ArrayLike]], Array]:
    """As in PennyLane, a seed gives a stream, and a JAX key the same on every call, but not on each
    of its runs, which the `numbers` tell apart."""
    key = getattr(device, "_prng_seed", getattr(device, "_prng_key", None))
    if key is not None:
        return lambda _: jax.random.bits(reduce(jax.random.fold_in, numbers, key), (2,), np.uint32)
    if device not in _of_devices:
        sharing = (x for other, x in list(_of_devices.items()) if other._rng is device._rng)
        is_seeded = partial(_is_seeded, device._rng.bit_generator.seed_seq, device.name)
        _of_devices[device] = next(sharing, None) or SeedStream(_key_of(device._rng), is_seeded)
    return _of_devices[device].draw


def made_with(
    make: Callable[..., qml.devices.Device], seed: object = "global"
) -> qml.devices.Device:
    """For a device that compiled code makes: a seed starts its stream whenever that line runs."""
    if isinstance(seed, str) and adapters.has_drawn_from(np.random.mtrand._rand):
        seed = adapters.call(np.random.randint, 0, _DEFAULT_SEEDS)  # As PennyLane does.
    elif isinstance(seed, np.random.Generator) and type(seed) is not np.random.Generator:
        seed = adapters.call(seed.integers, _LIGHTNING_SEEDS)  # The function has made that too.
    is_traced = (
        isinstance(seed, core.Tracer) and not seed.shape and jnp.issubdtype(seed.dtype, np.integer)
    )
    if seed is None or isinstance(seed, str):
        device = make(seed=None)
        if seed is not None:  # PennyLane would draw one, and nothing may be drawn now.
            state = np.random.get_state(legacy=False), next(_unseeded)
            _of_devices[device] = SeedStream(_digest(state), lambda: False)
        return device
    device = make(seed=0 if is_traced else seed)
    if is_traced or not isinstance(seed, jax.Array | np.random.Generator | np.random.BitGenerator):
        _of_devices[device] = stream = SeedStream(_key_of(device._rng), lambda: True)
        stream.restart(_halves(jnp.asarray(seed)) if is_traced else stream.words[2:].copy())
    return device


def _halves(seed: Array) -> Array:
    high = seed >> 32 if seed.dtype.itemsize > 4 else jnp.zeros_like(seed)
    return jnp.stack([seed, high]).astype(np.uint32)


def _key_of(generator: np.random.Generator) -> np.ndarray:
    """An integer that has just seeded it is its own key, as one known only at run time is."""
    seed = getattr(generator.bit_generator.seed_seq, "entropy", None)
    state = generator.bit_generator.state
    if isinstance(seed, int | np.integer) and not int(seed) >> 64:
        fresh = np.random.default_rng(seed).bit_generator.state
        if _digest(state).tolist() == _digest(fresh).tolist():
            return np.array([int(seed) & _WORD, int(seed) >> 32], np.uint32)
    return _digest(state)


def _digest(state: object) -> np.ndarray:
    leaves = [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(state)]
    return np.frombuffer(hashlib.sha256(repr(leaves).encode()).digest(), np.uint32, 2)


def _is_seeded(sequence: object, name: str) -> bool:
    """Whether a device was given a seed, of which PennyLane keeps no record.

    For None, NumPy takes 128 bits from the system. By default PennyLane draws a seed from
    `np.random`. People type small seeds, so a small one must have been drawn lately to count.
    """
    seed = getattr(sequence, "entropy", None)
    if not isinstance(seed, int):
        return True
    bound = _LIGHTNING_SEEDS if name.startswith("lightning") else _DEFAULT_SEEDS
    if seed >= bound or name == "reference.qubit":
        return not 96 < seed.bit_length() <= 128
    drawn = _lately_drawn(min(seed // 64 + _TWISTER_WORDS, _MOST_HISTORY))
    return seed not in drawn & (1 << bound.bit_length()) - 1  # A draw is the low bits of a word.


def _lately_drawn(count: int) -> np.ndarray:
    """At least the last `count` words of `np.random`, by running its Mersenne Twister backwards."""
    state = np.random.get_state(legacy=False)
    if not isinstance(state, dict) or state["bit_generator"] != "MT19937":
        return np.zeros(0, np.uint64)
    size, lag = _TWISTER_WORDS, _TWISTER_LAG
    words = np.concatenate([np.zeros(count, np.uint32), state["state"]["key"]])
    for stop in range(count, 0, lag + 1 - size):
        start = max(stop + lag + 1 - size, 0)
        # Each gives the top bit of one earlier word, and the other bits of the next.
        twisted = words[start + size - 1 : stop + size] ^ words[start + lag - 1 : stop + lag]
        is_odd = twisted >> 31
        joined = (twisted ^ is_odd * np.uint32(_TWISTER_MATRIX)) << 1 | is_odd
        words[start:stop] = joined[1:] & np.uint32(1 << 31) | joined[:-1] & np.uint32(_WORD >> 1)
    replay = np.random.MT19937()
    replay.state = {"bit_generator": "MT19937", "state": {"key": words[:size], "pos": 0}}
    return replay.random_raw(count + state["state"]["pos"])
