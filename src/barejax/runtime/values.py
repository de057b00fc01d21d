"""Moves values between JAX's array types and plain memory, with no help from XLA's compiler."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from barejax.core import settings
from barejax.core.jax_internals import (
    Aval,
    config,
    core,
    make_single_device_sharding,
    prng,
    xla_client,
)


def is_key(dtype: object) -> bool:
    return isinstance(dtype, prng.KeyTy)


def physical(aval: Aval) -> Aval:
    """The type of the data behind `aval`: for a PRNG key, its words."""
    return core.physical_aval(aval) if is_key(aval.dtype) else aval


def key_words(key: Any) -> np.ndarray:
    return np.asarray(key._base_array)


def is_static(aval: Aval) -> bool:
    return not any(map(jax.export.is_symbolic_dim, aval.shape))


@functools.cache
def _placement(default_device: Any) -> tuple[jax.sharding.Sharding, object]:
    is_cpu = getattr(default_device, "platform", None) == "cpu"
    device = default_device if is_cpu else jax.local_devices(backend="cpu")[0]
    return make_single_device_sharding(device), device


def _placer(
    shape: tuple[int, ...], dtype: np.dtype, weak: bool
) -> Callable[[list[np.ndarray]], jax.Array]:
    sharding, device = _placement(config.default_device.value)
    aval = core.ShapedArray(shape, dtype, weak_type=weak)
    put = xla_client.batched_device_put
    return functools.partial(
        put, aval, sharding, devices=[device], committed=False, enable_x64=True
    )


def as_jax_array(aval: Aval, held: list[np.ndarray]) -> jax.Array:
    """A `jax.Array` of the type `aval` over the one array in `held`, which nobody else has."""
    place = _placer(held[0].shape, held[0].dtype, aval.weak_type)
    if settings.guards_transfers():
        with settings.unwatched():
            array = place(held)
    else:
        array = place(held)
    return prng.PRNGKeyArray(aval.dtype._impl, array) if is_key(aval.dtype) else array


def jax_array_maker(aval: Aval) -> Callable[[list[np.ndarray]], jax.Array]:
    """`as_jax_array` for one type. Where it can be, it is a callable that runs no bytecode."""
    if is_static(aval) and not is_key(aval.dtype) and not settings.guards_transfers():
        return _placer(aval.shape, aval.dtype, aval.weak_type)
    return functools.partial(as_jax_array, aval)
