"""`array.flat`. The program holds the array's `ravel`, whose subscripts then act as its would."""

import operator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from barejax.capture.calls import dispatch
from barejax.capture.numpy import layouts
from barejax.capture.state.session import State
from barejax.capture.state.values import Handle, is_array

_T = TypeVar("_T")


@dataclass
class _Flats(State):
    # By id: the vector, which so keeps its id, and its array.
    arrays: dict[int, tuple[object, Handle]] = field(default_factory=dict)


def noted(vector: _T, array: object) -> _T:
    if is_array(array) and vector is not array:
        _Flats.current().arrays[id(vector)] = vector, array
    return vector


def is_flat(vector: object) -> bool:
    return id(vector) in _Flats.current().arrays


def assign_through_copy(vector: object, index: object, value: object) -> bool:
    """Makes the assignment if `vector` is `.flat` of an array that no one stride leads through."""
    _, array = _Flats.current().arrays.get(id(vector), (None, None))
    if array is None or array.ndim == 1 or layouts.is_contiguous(array):
        return False
    items = dispatch.call(np.copy, dispatch.call(np.ravel, array))
    dispatch.call(operator.setitem, items, index, value)
    dispatch.call(operator.setitem, array, ..., dispatch.call(np.reshape, items, array.shape))
    return True
