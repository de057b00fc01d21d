"""New array objects with the items of existing ones."""

from typing import TypeVar

import jax
import numpy as np

from barejax.capture.arrays.roots import Root
from barejax.capture.state.owners import Heap
from barejax.capture.state.values import Contents, Tracer
from barejax.core import stores
from barejax.core.jax_internals import lax
from barejax.core.limits import is_small

_Items = TypeVar("_Items", bound=Contents)


def fresh(array: _Items) -> _Items:
    """The same value as an object that nothing else refers to. Compiled code copies nothing."""
    return array.copy() if isinstance(array, np.ndarray) else lax.copy_p.bind(array)


def is_mutable(array: object) -> bool:
    """Whether `array` is traced, and shows a root that stores are to update in place."""
    entry = Heap.current().handles.get(id(array)) if isinstance(array, Tracer) else None
    roots = entry[1].roots() if entry else ()
    return any(isinstance(x, Root) and x.is_mutable and not is_small(x.origin) for x in roots)


def copied(array: _Items) -> _Items | jax.Array:
    """A new array with the items of `array`. It will not stand in the way of stores to that."""
    return stores.copy(array) if is_mutable(array) else fresh(array)
