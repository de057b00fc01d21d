"""Augmented assignment, which changes its target in place where Python or NumPy would."""

import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.arrays.boxes import box_of
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import (
    assign_all,
    reference_of,
    sharing,
)
from barejax.capture.calls import dispatch
from barejax.capture.containers import making
from barejax.capture.dynamic import lists
from barejax.capture.join import cases
from barejax.capture.python import array_items
from barejax.capture.python.operators import UFUNCS, binary, native
from barejax.capture.state import hidden_stores, lost_updates, meaning, owners, symbols
from barejax.capture.state.failures import raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import (
    SCALAR,
    Contents,
    Emulated,
    GrowingList,
    Handle,
    Maybe,
    Tracer,
    is_array,
    is_contents,
    like,
)
from barejax.core.jax_internals import core


def augment(name: str, target: object, operand: object, in_place: bool = False) -> object:
    """`target += operand` and its kin. `in_place` says that the function assigns to its items."""
    if cases.has_choice(target):
        return binary(name, target, operand)
    if not isinstance(target, Maybe) or target.absent is not SCALAR:
        target = force(target)
    if is_array(target) and not current().plain:
        reference = reference_of(target)
        if meaning.is_numpy():
            return _update_array(name, target, operand)
        if in_place or reference.is_numpy:
            return _augment_array(target, binary(name, target, operand), True)
        with lost_updates.rebinding(reference.roots()):
            return _augment_array(target, binary(name, target, operand), False)
    axisless.spoil_shown(target)
    is_axisless = axisless.is_axisless(target)
    if is_axisless and (box := box_of(target, meaning.is_numpy())):
        result = binary(name, target, operand)
        box.assign(_fitting(name, box.handle, result) if isinstance(result, Tracer) else result)
        return target
    if is_axisless and meaning.is_numpy() and not current().plain:
        if not axisless.is_input(target):
            return axisless.updated(target, binary(name, target, operand))
        raise unsupported(
            "an argument that is an array without axes cannot be changed in place",
            "Pass an array of one item, as `x.reshape(1)` is, or return the new value.",
        )
    if name == "add" and isinstance(target, list | GrowingList):
        items = lists.owner_of(target)
        if not is_array(force(operand)) or lists.has_run_time_length(force(operand)):
            dispatch.call(items.extend, operand)
            return items
    if method := dispatch.users_method(target, f"__i{name}__"):
        return dispatch.call(method, target, operand)
    if isinstance(target, Tracer) or not hasattr(type(target), f"__i{name}__"):
        return binary(name, target, operand)
    hidden_stores.refuse(target)
    if isinstance(target, np.ndarray) and not current().plain:
        return binary(name, target, operand)
    if isinstance(target, dict | set) and isinstance(force(operand), Emulated):
        raise making.key_refusal([target])
    will_mutate(target)
    is_container = isinstance(target, owners.CONTAINERS)
    return native(f"i{name}")(target, read(operand) if is_container else read_all(operand))


def _update_array(name: str, target: Handle, operand: object) -> object:
    """NumPy's `target += operand`: always in place, and never with another shape or kind."""
    result = binary(name, target, operand)
    if not is_contents(result):  # The operand's own method has made it.
        return result
    result = _fitting(name, target, result)
    is_static = isinstance(result, np.ndarray)
    assign_all(
        reference_of(target), result.astype(target.dtype) if is_static else like(result, target)
    )
    return target


def _fitting(name: str, target: Handle, result: Contents) -> Contents:
    """`result`, unless NumPy would not store it in `target`."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        cause = f"Cannot cast ufunc '{UFUNCS[name].__name__}' output from {result.dtype!r} "
        raise raised(TypeError(f"{cause}to {target.dtype!r} with casting rule 'same_kind'"))
    if isinstance(result, Tracer):
        result = symbols.agreeing(result, target.shape)
    if not core.definitely_equal_shape(result.shape, target.shape):
        cause = f"non-broadcastable output operand with shape {target.shape} "
        raise raised(ValueError(f"{cause}doesn't match the broadcast shape {result.shape}"))
    return result


def _augment_array(target: Handle, result: object, in_place: bool) -> object:
    """JAX makes a new array. An array that is NumPy's, or is assigned to, changes in place."""
    reference = reference_of(target)
    if not is_contents(result) or result.ndim != target.ndim:
        return result
    if isinstance(result, Tracer) and in_place:
        result = symbols.agreeing(result, target.shape)
    if not core.definitely_equal_shape(result.shape, target.shape):
        return result
    if not jnp.can_cast(result.dtype, target.dtype, "same_kind"):
        return result
    if isinstance(result, Tracer) and any(root.is_foreign() for root in reference.roots()):
        return result
    if in_place:
        is_static = isinstance(result, np.ndarray)
        with array_items.storing(reference, result):
            assign_all(
                reference, result.astype(target.dtype) if is_static else like(result, target)
            )
        return target
    sharing(result, [target])
    if len(roots := reference.roots()) == 1:
        roots[0].was_rebound = Heap.current().indirect = True  # Each later read is noted.
    for root in roots:
        root.is_missed |= root.is_pinned
    return result
