"""Arguments to which the function assigns items, where it cannot work on them directly."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import Aval
from barejax.runtime import forms
from barejax.runtime.forms import ArgumentForm
from barejax.runtime.values import physical

_OVERLAP_EFFORT = 100_000


def _overlap(a: Any, b: Any) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return a is b and np.size(a) > 0
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for stride, size in sorted((abs(s), n) for s, n in zip(array.strides, array.shape) if n > 1):
        if stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def is_writable(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.flags.writeable


def refuse_aliases(
    leaves: Sequence[Any], outer: Sequence[np.ndarray], index: int, name: Callable[[int], str]
) -> None:
    leaf = leaves[index]
    if is_writable(leaf) and any(_overlap(leaf, array) for array in outer):
        raise ArgumentError(
            f"the function assigns to items of {name(index)}, which shares memory with an array "
            "that it can also reach through a global, a closure or a static argument",
            remedy="Compiled code holds that array as a constant. Use the argument in its place, "
            "or pass a copy.",
        )
    shared = [name(i) for i, other in enumerate(leaves) if i != index and _overlap(leaf, other)]
    if is_writable(leaf) and _overlaps_itself(leaf):
        shared.append("itself")
    if shared:
        raise ArgumentError(
            f"the function assigns to items of {name(index)}, which shares memory with {shared[0]}",
            remedy="Pass a copy.",
        )


def copy_back(array: np.ndarray, copy: np.ndarray) -> None:
    if array.dtype.itemsize == copy.dtype.itemsize:
        array[...] = copy
        return
    # The copy is narrower: items that were not assigned keep their full precision.
    bits = f"u{copy.dtype.itemsize}"
    with np.errstate(over="ignore"):
        before = np.array(array, copy.dtype)
    np.copyto(array, copy, where=before.view(bits) != copy.view(bits))


@contextlib.contextmanager
def staged(
    leaves: Sequence[Any],
    avals: Sequence[Aval],
    arrivals: Sequence[ArgumentForm],
    written: Sequence[int],
    outer: Sequence[np.ndarray],
    name: Callable[[int], str],
) -> Iterator[tuple[list[Any], list[ArgumentForm]]]:
    """Stands clean arrays in for the arguments, and afterwards passes on what was written."""
    for index in written:
        refuse_aliases(leaves, outer, index, name)
    stand_ins, new_forms, copies = list(leaves), list(arrivals), []
    # Where nothing is written, the dispatcher makes the copies itself.
    for index, (leaf, form) in enumerate(zip(leaves, arrivals) if written else ()):
        dtype = physical(avals[index]).dtype
        data = form.view(leaf) if form.view else leaf
        # The dispatcher takes any array that is not clean to overlap the written ones.
        clean = not isinstance(data, np.ndarray) or (
            data.flags.c_contiguous and data.flags.aligned and data.dtype.isnative
        )
        if index in written:
            clean = clean and is_writable(leaf) and leaf.dtype == dtype
            clean = clean and not any(np.may_share_memory(leaf, array) for array in outer)
        elif form.view:  # A `jax.Array` may stand on the memory of the array that it was made from.
            clean = clean and not any(_overlap(data, leaves[other]) for other in written)
        if not clean:
            stand_ins[index] = copy = forms.converter(form, dtype, lambda i=index: name(i))(data)  # type: ignore[misc]
            new_forms[index] = ArgumentForm(np.ndarray, forms.DataKind.ARRAY, copy.dtype.type)
            if index in written and is_writable(leaf):
                copies.append((leaf, copy))
    try:
        yield stand_ins, new_forms
    finally:
        for array, copy in copies:
            copy_back(array, copy)
