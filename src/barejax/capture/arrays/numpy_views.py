"""Recovers what a view that NumPy made of a static array shows, from its strides."""

import numpy as np

from barejax.capture.arrays.roots import Root
from barejax.capture.arrays.views import FLAT, View, ViewAxis


def recovered(array: np.ndarray, base: np.ndarray, root: Root) -> View | None:
    """`array` as a view of `root`, of which `base` is a version. None if it is not one of items."""
    offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    if array.dtype != base.dtype or any(n % base.itemsize for n in (offset, *array.strides)):
        return None
    writable = bool(array.flags.writeable)
    if found := _along_axes(array, base, offset):
        return View(root, None, *found, is_writable=writable)
    if not base.flags.c_contiguous:
        return None
    if array.flags.c_contiguous and array.size == base.size:
        axes = tuple(ViewAxis(k, size) for k, size in enumerate(array.shape))
        return View(root, array.shape, (0,) * array.ndim, axes, is_writable=writable)
    axes = tuple(ViewAxis(0, n, stride // base.itemsize) for n, stride in _axes_of(array))
    return View(root, FLAT, (offset // base.itemsize,), axes, is_writable=writable)


def _axes_of(array: np.ndarray) -> list[tuple[int, int]]:
    return list(zip(array.shape, array.strides))


def _along_axes(
    array: np.ndarray, base: np.ndarray, offset: int
) -> tuple[tuple[int, ...], tuple[ViewAxis, ...]] | None:
    """The offsets and axes, if each axis of `array` stays within an axis of `base` of its own."""
    free = [k for k in range(base.ndim) if base.shape[k] > 1 and base.strides[k] > 0]
    free.sort(key=lambda k: -base.strides[k])
    offsets, axes = [0] * base.ndim, []
    for k in free:
        offsets[k], offset = divmod(offset, base.strides[k])
    if offset or not array.size or not all(0 <= x < n for x, n in zip(offsets, base.shape)):
        return None
    for size, stride in _axes_of(array):
        if size == 1:
            axes.append(ViewAxis(None, 1))
            continue
        steps = {k: stride // base.strides[k] for k in free if not stride % base.strides[k]}
        fits = [k for k in steps if 0 <= offsets[k] + (size - 1) * steps[k] < base.shape[k]]
        if not fits or not stride:
            return None
        free.remove(fits[0])
        axes.append(ViewAxis(fits[0], size, steps[fits[0]]))
    return tuple(offsets), tuple(axes)
