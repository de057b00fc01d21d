"""Lays out the tables from which the native dispatcher calls programs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from barejax.core import abi
from barejax.core.jax_internals import Aval, Dim, config, dtypes, linear_dim
from barejax.core.options import Strides
from barejax.runtime import forms
from barejax.runtime.executable import Executable
from barejax.runtime.forms import ArgumentForm
from barejax.runtime.loader import runtime
from barejax.runtime.native.layout import Axis, Parameter, Result, Setting, Table
from barejax.runtime.values import is_key, is_static, jax_array_maker, physical

_LISTED_TABLES = 16  # The dispatcher tries them in turn.


@dataclass(frozen=True)
class Guards:
    """What must hold, beyond the arguments' types, for an executable to be the right one."""

    settings: tuple[tuple[config.State[Any], object], ...]  # Each JAX setting, with its value.
    largest_symbol: int
    outer_arrays: tuple[np.ndarray, ...] = ()  # A written argument may overlap none of these.


class Binding(np.ndarray):
    """The words of a `Table`, with references to all that they point at."""

    referents: list[object]
    is_symbolic: bool
    exact: bool  # It matches only the sizes that it was made for, although the program has symbols.

    def trusting(self) -> "Binding":
        """The same table, for arguments that are known not to overlap."""
        table = self.copy()
        table[Table.FIELDS.index("checks_overlap")], table.referents = False, self.referents
        return table


class _Packer:
    """Encodes the records of one table, and keeps alive what they point at."""

    def __init__(self, inputs: Sequence[Aval]) -> None:
        dims = [dim for aval in inputs for dim in aval.shape if jax.export.is_symbolic_dim(dim)]
        self.referents: list[object] = []
        self.symbols: dict[str, int] = {}
        self.size_count = len(dims)  # Strides are added as they come.
        self.is_symbolic, self.exact = bool(dims), not all(map(linear_dim, dims))

    def reference(self, thing: object) -> int:
        self.referents.append(thing)
        return 0 if thing is None else id(thing)

    def array(self, words: Sequence[int | Sequence[int]]) -> int:
        array = np.array(words, np.int64)
        self.referents.append(array)
        return array.ctypes.data

    def axis(self, dim: Dim, size: int) -> list[int]:
        if not jax.export.is_symbolic_dim(dim):
            return Axis.pack(offset=int(dim))
        if self.exact:
            return Axis.pack(offset=size, dynamic=True)
        name, slope, offset = linear_dim(dim)  # type: ignore[misc]
        defines = name not in self.symbols
        symbol = self.symbols.setdefault(name, len(self.symbols))
        return Axis.pack(slope=slope, offset=offset, symbol=symbol, defines=defines, dynamic=True)

    def parameter(
        self,
        aval: Aval,
        actual: Aval,
        form: ArgumentForm,
        name: Callable[[], str],
        written: bool,
        strides: Strides | None,
    ) -> list[int]:
        aval, actual = physical(aval), physical(actual)
        first_stride = self.size_count
        self.size_count += len(strides or ())
        return Parameter.pack(
            type=self.reference(form.python_type),
            kind=form.kind,
            view=self.reference(form.view),
            probe=self.reference(forms.jax_type),
            expected=self.reference(form.jax_type),
            scalar_type=self.reference(form.scalar_type),
            rank=aval.ndim,
            axes=self.array([self.axis(*pair) for pair in zip(aval.shape, actual.shape)]),
            narrowing=form.narrowing(aval.dtype),
            convert=self.reference(forms.converter(form, aval.dtype, name)),
            item_bytes=np.dtype(form.scalar_type).itemsize,
            written=written,
            strides=self.array([step or 0 for step in strides]) if strides else 0,
            first_stride=first_stride,
        )

    def result(self, aval: Aval, as_jax: bool) -> list[int]:
        wrapped = is_key(aval.dtype) or (as_jax and aval.dtype != dtypes.float0)
        data = physical(aval)
        return Result.pack(
            dtype=self.reference(data.dtype),
            item_bytes=data.dtype.itemsize,
            rank=data.ndim,
            shape=self.array([-1 if jax.export.is_symbolic_dim(d) else d for d in data.shape]),
            dynamic=not is_static(aval),
            finish=self.reference(jax_array_maker(aval) if wrapped else None),
        )


def _builder(tree: jax.tree_util.PyTreeDef) -> Callable[[tuple[object, ...]], object] | None:
    if tree == jax.tree.structure(0):
        return None
    return tuple if tree == jax.tree.structure((0,) * tree.num_leaves) else tree.unflatten


def bind(
    executable: Executable,
    guards: Guards,
    avals: Sequence[Aval],
    arrivals: Sequence[ArgumentForm],
    name: Callable[[int], str],
    as_jax: bool,
    workers: int,
    runs: np.ndarray,
) -> Binding:
    """The table for calling `executable` on arguments in the given forms, like those of `avals`."""
    packer = _Packer(executable.inputs)
    parameters = [
        packer.parameter(
            *row,
            functools.partial(name, index),
            index in executable.updated_inputs,
            executable.strides.get(index),
        )
        for index, row in enumerate(zip(executable.inputs, avals, arrivals))
    ]
    settings = [
        Setting.pack(getter=id(type(holder).value.fget), holder=id(holder), expected=id(value))
        for holder, value in guards.settings
    ]
    counts = len(parameters), len(executable.constants), len(executable.results)
    words = Table.pack(
        parameter_count=len(parameters),
        parameters=packer.array(parameters),
        setting_count=len(settings),
        settings=packer.array(settings),
        constant_count=len(executable.constants),
        constants=packer.array([constant.ctypes.data for constant in executable.constants]),
        result_count=len(executable.results),
        results=packer.array([packer.result(aval, as_jax) for aval in executable.results]),
        build=packer.reference(_builder(executable.result_tree)),
        buffer_count=sum(counts) + len(executable.updated_inputs),
        size_count=packer.size_count,
        largest_symbol=guards.largest_symbol,
        checks_overlap=bool(executable.updated_inputs),
        outer_count=len(guards.outer_arrays),
        outer=packer.array(list(map(np.lib.array_utils.byte_bounds, guards.outer_arrays))),
        runs=runs.ctypes.data,
        entry=executable.symbols[abi.ENTRY],
        workspace=executable.symbols[abi.WORKSPACE],
        workers=workers,
        brief=executable.metadata.brief,
        host=packer.reference(executable.host),
        fail=packer.reference(executable.fail),
    )
    binding = np.array(words, np.int64).view(Binding)
    binding.referents, binding.exact = [packer.referents, executable, guards, runs], packer.exact
    binding.is_symbolic = packer.is_symbolic
    return binding


class Dispatcher:
    """A native callable: `call` runs the first binding that fits its arguments, or `otherwise`."""

    def __init__(self, otherwise: Callable[..., object], *bindings: Binding) -> None:
        self._choices: list[Any] = [otherwise, *bindings]
        self.call = runtime().builtin(self._choices)

    def prefer(self, binding: Binding) -> None:
        others = [listed for listed in self._choices[1:] if listed is not binding]
        # A version for one size is faster than the symbolic one that also fits.
        listed = [binding, *others[: _LISTED_TABLES - 1]]
        self._choices[1:] = sorted(listed, key=lambda choice: choice.is_symbolic)
