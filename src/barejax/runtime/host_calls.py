"""The Python side of `barejax_host`: printing, raising and callbacks."""

import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import jax
import numpy as np

from barejax.core import settings
from barejax.core.errors import Error
from barejax.core.jax_internals import Aval
from barejax.core.sites import Callback, HostCall, Print, render
from barejax.runtime.values import as_jax_array, is_key, key_words, physical

_Words = ctypes.POINTER(ctypes.c_int64)


class HostCalls:
    """Serves one program. An exception that it raises ends the call and reaches the caller."""

    def __init__(self, calls: Sequence[HostCall]) -> None:
        self._calls = calls

    def __call__(self, request: int) -> None:
        number, buffers, sizes = (ctypes.c_int64 * 3).from_address(request)
        call = self._calls[number]
        arrays = list(_views((*call.operands, *call.results), buffers, sizes))
        operands, results = arrays[: len(call.operands)], arrays[len(call.operands) :]
        # The views die with the call, so not even a traceback may keep them.
        values = [_own(array, aval) for array, aval in zip(operands, call.operands)]
        del operands, arrays
        site = call.site
        if isinstance(site, Callback):
            try:
                # JAX's wrapper of the callback makes `jax.Array`s of the operands.
                with settings.unwatched() if settings.guards_transfers() else nullcontext():
                    _store(site, call.results, site.function(*values), results)
            finally:
                results.clear()
            return
        shown = [_shown(value, aval) for value, aval in zip(values, call.operands)]
        if isinstance(site, Print):
            if sys.stdout is not None:
                sys.stdout.write(render(site.message, shown))
        else:
            raise site.exception(shown)


def _views(avals: Sequence[Aval], buffers: int, sizes: int) -> Iterator[np.ndarray]:
    addresses = ctypes.cast(buffers, _Words)
    next_size, taken = ctypes.cast(sizes, _Words), 0
    for index, aval in enumerate(map(physical, avals)):
        shape = []
        for dim in aval.shape:
            dynamic = jax.export.is_symbolic_dim(dim)
            shape.append(next_size[taken] if dynamic else dim)
            taken += dynamic
        size = math.prod(shape) * aval.dtype.itemsize
        memory = (ctypes.c_char * size).from_address(addresses[index]) if size else None
        yield np.ndarray(shape, aval.dtype, memory)  # type: ignore[arg-type]


def _own(view: np.ndarray, aval: Aval) -> np.ndarray | jax.Array:
    return as_jax_array(aval, [view.copy()]) if is_key(aval.dtype) else view.copy()


def _shown(value: np.ndarray | jax.Array, aval: Aval) -> object:
    if value.ndim or is_key(aval.dtype):
        return value
    return value.item() if aval.weak_type else value[()]


def _store(
    site: Callback, avals: Sequence[Aval], returned: Sequence[object], targets: list[np.ndarray]
) -> None:
    if len(returned) != len(avals):
        cause = f"the callback returned {len(returned)} arrays, but declares {len(avals)}"
        raise Error(cause, site.location)
    for index, (value, aval) in enumerate(zip(returned, avals)):
        keyed = is_key(getattr(value, "dtype", None))
        array = key_words(value) if keyed else np.asarray(value)
        dtype, shape = targets[index].dtype, targets[index].shape
        fits = array.dtype.newbyteorder("=") == dtype
        if not fits and not array.dtype.hasobject and array.dtype.kind not in "SUMm":
            # As in JAX, 64-bit results are narrowed where the program has 32 bits.
            fits = array.dtype.kind == dtype.kind and array.dtype.itemsize == 2 * dtype.itemsize
            fits = fits and dtype.itemsize >= 4 and keyed == is_key(aval.dtype)
        if array.shape != shape or not fits:
            raise Error(
                f"result {index} of the callback is {array.dtype}{list(array.shape)}, "
                f"but is declared as {dtype}{list(shape)}",
                site.location,
            )
        targets[index][...] = array
