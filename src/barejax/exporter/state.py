"""Finds the state among the inputs of a library's functions, and lays it out as one struct."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from barejax.backend.identifiers import Namer
from barejax.core.errors import CompileError
from barejax.exporter.interface import Array
from barejax.exporter.library import Field, Library, Routine, macros

_ROOT = re.compile(r"(?!np\.random)(`?\w+`?)(?=\.|\[['\"][^\W\d])")


@dataclass(frozen=True)
class Leaf:
    """An input that is state. Those of several functions are one if they have one `identity`."""

    identity: Hashable
    value: object


def assemble(
    name: str, functions: Sequence[Routine], leaves: Sequence[dict[int, Leaf]], is_named: bool
) -> Library:
    """`leaves` has each function's state, by the numbers of its inputs."""
    uses: dict[Hashable, list[tuple[Routine, int, Leaf]]] = {}
    for function, own in zip(functions, leaves):
        for number, leaf in own.items():
            uses.setdefault(leaf.identity, []).append((function, number, leaf))
    arrays = {key: _common_type([x[:2] for x in found]) for key, found in uses.items()}
    _refuse_sharing(functions, leaves)
    fixed = {key: array for key, array in arrays.items() if not array.is_dynamic}
    if not any(array.is_written for array in fixed.values()):
        fixed = {}
    namer, places = Namer(*macros(name), f"{name}_state"), {key: k for k, key in enumerate(fixed)}
    fields = [
        Field(replace(array, name=namer(path)), initial_value(array, uses[key][0][2].value))
        for (key, array), path in zip(fixed.items(), _paths([x.label for x in fixed.values()]))
    ]
    placed = [
        replace(x, fields={k: places[y.identity] for k, y in own.items() if y.identity in places})
        for x, own in zip(functions, leaves)
    ]
    return Library(name, tuple(placed), tuple(fields), is_named)


def _common_type(uses: Sequence[tuple[Routine, int]]) -> Array:
    functions, arrays = [x for x, _ in uses], [x.interface.inputs[k] for x, k in uses]
    first, one = arrays[0], functions[0]
    for other, array in zip(functions, arrays):
        are_dynamic = array.is_dynamic and first.is_dynamic and array.dtype == first.dtype
        if array.type_text != first.type_text and not are_dynamic:
            meanings = {x.lowered.semantics.name for x in (one, other)}
            raise CompileError(
                f"{first.label} is {first.type_text} in {one.interface.name} and "
                f"{array.type_text} in {other.interface.name}, but a field has one type",
                other.lowered.captured.location,
                'Only one of them uses JAX. Export with `semantics="jax"` or `semantics="numpy"`, '
                "or give it a type of NumPy's with up to 32 bits."
                if len(meanings) > 1
                else "Give both functions the same `x64` and `shapes`.",
            )
    return replace(first, is_written=any(array.is_written for array in arrays))


def _refuse_sharing(functions: Sequence[Routine], leaves: Sequence[dict[int, Leaf]]) -> None:
    """In C two fields are two arrays, so a store to one would not show in the other."""
    uses = [function.lowered.captured.state_use for function in functions]
    stored = {own[k].identity for use, own in zip(uses, leaves) for k in own if k in use.stored}
    for function, use, own in zip(functions, uses, leaves):
        for group in use.sharing:
            members = [k for k in group if k is None or k in own]
            if len(members) > 1 and any(k in own and own[k].identity in stored for k in members):
                inputs = function.interface.inputs
                labels = ["a constant" if k is None else inputs[k].label for k in members]
                raise CompileError(
                    f"this leaves {labels[-1]} and {labels[0]} as one array, whose items are "
                    "assigned to, but in C they are two",
                    next((line for k, line in use.replaced.items() if k in members), None),
                    "Assign a `.copy()`.",
                )


def _paths(labels: Sequence[str]) -> list[str]:
    """The labels without `self`, or else without the name of the one object that holds state."""
    roots = [found[1] if (found := _ROOT.match(label)) else "" for label in labels]
    counts = Counter(filter(None, roots))
    dropped = set(counts) if len(counts) == 1 else {"self"}
    return [x.removeprefix(root) if root in dropped else x for x, root in zip(labels, roots)]


def initial_value(array: Array, example: object) -> np.ndarray | None:
    """An example's items in the array's type. None stands for zeros."""
    if isinstance(example, jax.ShapeDtypeStruct):
        return None
    given = np.asarray(jax.random.key_data(example) if array.is_key else example)  # type: ignore[arg-type]
    with np.errstate(all="ignore"):
        value = given.astype(array.dtype, order="C")
    if array.dtype.kind in "iu" and not np.array_equal(given, value):
        raise CompileError(
            f"{array.label} holds an integer that does not fit in {array.dtype}",
            remedy="Give it a wider type of NumPy's, and use `x64=True` under JAX's meaning.",
        )
    return value if any(value.tobytes()) else None
