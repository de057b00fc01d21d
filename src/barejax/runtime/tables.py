"""Lays out the tables from which the native dispatcher calls programs."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from barejax.core import abi
from barejax.core.captured import Assembly, Scalar
from barejax.core.jax_internals import Aval, Dim, dtypes, linear_dim
from barejax.core.options import Strides
from barejax.core.settings import Watched
from barejax.core.sources import Guard, Source, Step, Test
from barejax.runtime import forms
from barejax.runtime.executable import Executable
from barejax.runtime.forms import ArgumentForm
from barejax.runtime.loader import runtime
from barejax.runtime.native.layout import (
    Axis,
    Boxing,
    Instruction,
    Parameter,
    Result,
    Setting,
    Table,
)
from barejax.runtime.values import is_key, is_static, jax_array_maker, physical

_LISTED_TABLES = 16  # The dispatcher tries them in turn.
_BOXINGS = {"b": Boxing.BOOL, "i": Boxing.INTEGER, "f": Boxing.FLOAT}
_UNWRAPPERS: dict[Scalar, Callable[..., object]] = {
    Scalar.NUMPY: lambda held: held[0][()],
    Scalar.PYTHON: lambda held: held[0].item(),
}


@dataclass(frozen=True)
class Guards:
    """What must hold, beyond the arguments' types, for an executable to be the right one."""

    largest_symbol: int
    outer_arrays: tuple[np.ndarray, ...] = ()  # A written argument may overlap none of these.
    objects: tuple[Guard, ...] = ()
    settings: tuple[Watched, ...] = ()


@dataclass(frozen=True)
class Wiring:
    """Where a call with `value_count` values finds what the code takes."""

    value_count: int
    inputs: tuple[Source, ...]
    objects: tuple[Source, ...]  # Those of the `Assembly`.
    locks: tuple[Source, ...]
    defers: bool = False  # A call gives a function that assembles its result.

    @property
    def sources(self) -> tuple[Source, ...]:
        return *self.inputs, *self.objects, *self.locks

    def direct(self, defers: bool) -> "Wiring":
        """The wiring of a call whose values are the objects at `sources`."""
        values = (Source(Step.VALUE, k) for k in itertools.count())
        parts = (tuple(next(values) for _ in x) for x in (self.inputs, self.objects, self.locks))
        return Wiring(len(self.sources), next(parts), next(parts), next(parts), defers)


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

    def __init__(self, inputs: Sequence[Aval], value_count: int) -> None:
        self.registers = {Source(Step.VALUE, k): k for k in range(value_count)}
        self.instructions: list[list[int]] = []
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

    def register(self, source: Source) -> int:
        """The register that will hold the object at `source`."""
        if source not in self.registers:
            parent = self.register(source.parent) if source.parent else 0
            self.referents.append(source.key)
            operand = self.register(source.key) if source.step is Step.PAIR else id(source.key)
            words = Instruction.pack(action=source.step, register=parent, operand=operand)
            self.instructions.append(words)
            self.registers[source] = len(self.registers)
        return self.registers[source]

    def guard(self, guard: Guard) -> None:
        subject, expected = self.register(guard.source), guard.expected
        words = Instruction.pack(
            action=guard.test,
            register=subject,
            operand=self.register(expected) if guard.test >= Test.SAME else id(expected),
            size=expected.nbytes if guard.test is Test.ARRAY else 0,
            accepts=self.reference(guard.accepts),
        )
        self.instructions.append(words)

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
        source: Source,
        name: Callable[[], str],
        written: bool,
        strides: Strides | None,
    ) -> list[int]:
        aval, actual = physical(aval), physical(actual)
        first_stride = self.size_count
        self.size_count += len(strides or ())
        return Parameter.pack(
            register=self.register(source),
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

    def result(self, aval: Aval, as_jax: bool, scalar: Scalar) -> list[int]:
        wrapped = is_key(aval.dtype) or (as_jax and aval.dtype != dtypes.float0)
        finish: Callable[..., object] | None = jax_array_maker(aval) if wrapped else None
        data, boxing = physical(aval), Boxing.ARRAY
        if scalar is not Scalar.NONE and data.dtype.itemsize > 8:
            finish = _UNWRAPPERS[scalar]
        elif scalar is not Scalar.NONE:
            boxing = Boxing.NUMPY if scalar is Scalar.NUMPY else _BOXINGS[data.dtype.kind]
        return Result.pack(
            dtype=self.reference(data.dtype),
            item_bytes=data.dtype.itemsize,
            rank=data.ndim,
            shape=self.array([-1 if jax.export.is_symbolic_dim(d) else d for d in data.shape]),
            dynamic=not is_static(aval),
            boxing=boxing,
            finish=self.reference(finish),
        )


def _builder(tree: jax.tree_util.PyTreeDef) -> Callable[[Sequence[object]], object] | None:
    if tree == jax.tree.structure(0):
        return None
    return tuple if tree == jax.tree.structure((0,) * tree.num_leaves) else tree.unflatten


def bind(
    executable: Executable,
    guards: Guards,
    wiring: Wiring,
    avals: Sequence[Aval],
    arrivals: Sequence[ArgumentForm],
    name: Callable[[int], str],
    as_jax: bool,
    workers: int,
    runs: np.ndarray,
) -> Binding:
    """The table for calling `executable` on arguments in the given forms, like those of `avals`."""
    packer = _Packer(executable.inputs, wiring.value_count)
    for guard in guards.objects:
        packer.guard(guard)
    objects = list(map(packer.register, wiring.objects))
    methods = (x.then(Step.ATTRIBUTE, y) for x in wiring.locks for y in ("acquire", "release"))
    locks = list(map(packer.register, methods))
    assembly = executable.assembly or Assembly(_builder(executable.result_tree))
    if wiring.defers and (build := assembly.build):
        assembly = assembly._replace(build=lambda values: functools.partial(build, values))
    scalars = assembly.scalars or [Scalar.NONE] * len(executable.results)
    parameters = [
        packer.parameter(
            *row,
            functools.partial(name, index),
            index in executable.updated_inputs,
            executable.strides.get(index),
        )
        for index, row in enumerate(zip(executable.inputs, avals, arrivals, wiring.inputs))
    ]
    settings = [
        Setting.pack(
            getter=id(read),
            holder_count=holder is not None,
            holder=id(holder),
            expected=id(expected),
        )
        for read, holder, expected in guards.settings
    ]
    counts = len(parameters), len(executable.constants), len(executable.results)
    words = Table.pack(
        value_count=wiring.value_count,
        register_count=len(packer.registers),
        instruction_count=len(packer.instructions),
        instructions=packer.array(packer.instructions),
        lock_count=len(wiring.locks),
        locks=packer.array(locks),
        object_count=len(objects),
        objects=packer.array(objects),
        parameter_count=len(parameters),
        parameters=packer.array(parameters),
        setting_count=len(settings),
        settings=packer.array(settings),
        constant_count=len(executable.constants),
        constants=packer.array([constant.ctypes.data for constant in executable.constants]),
        result_count=len(executable.results),
        results=packer.array(
            [packer.result(x, as_jax, y) for x, y in zip(executable.results, scalars)]
        ),
        build=packer.reference(assembly.build),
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
