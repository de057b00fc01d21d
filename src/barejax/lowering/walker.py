"""Walks a jaxpr and runs each equation's rule. Values, locations and errors are handled here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from barejax.autodiff.reading import live_equations
from barejax.core import jax_internals, limits
from barejax.core.capacity import Capacity
from barejax.core.errors import CompileError, Error, Location
from barejax.core.jax_internals import (
    Atom,
    Aval,
    ClosedJaxpr,
    Dim,
    Equation,
    Jaxpr,
    Primitive,
    aval_of,
    core,
)
from barejax.core.sites import HostCall
from barejax.decompositions.registry import DECOMPOSITIONS
from barejax.emit import conventions, ops, tensors, types
from barejax.emit.tensors import Size
from barejax.lowering import folding, functions, outlining
from barejax.lowering.bodies import Body, Part, form_of
from barejax.lowering.constants import Constants
from barejax.lowering.functions import Function
from barejax.lowering.inlining import CostModel, work_of
from barejax.lowering.registry import RULES, USER_RULES
from barejax.lowering.size_demands import SizeDemands
from barejax.lowering.symbols import Place, Symbols
from barejax.mlir import ir


@dataclass
class ProgramState:
    """What the functions of one module share."""

    module: ir.Module
    capacity: Capacity
    costs: CostModel
    is_exported: bool
    host_calls: list[HostCall] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)
    decompositions: dict[Hashable, ClosedJaxpr] = field(default_factory=dict)
    functions: dict[Hashable, tuple[Function, Constants]] = field(default_factory=dict)
    shared: dict[Hashable, ir.Value] = field(default_factory=dict)  # What rules emit only once.
    # For code that recurs: the arguments that it holds, or None if it cannot be a function.
    held: dict[Hashable, set[int] | None] = field(default_factory=dict)


class Walker:
    """Lowers the equations of one function, and holds the state that their rules share."""

    def __init__(
        self, program: ProgramState, constants: Constants, location: Location | None, name: str = ""
    ) -> None:
        """`name` tells this function's declarations from those of the others."""
        self.program = program
        self.module, self.capacity = program.module, program.capacity
        self.constants = constants
        self.symbols = Symbols(self.capacity)
        self.demands = SizeDemands(self.symbols, self.capacity)
        # For each input that the function assigns to, its value at this point of the program.
        self.updated: dict[int, ir.Value] = {}
        self.may_fail = False
        self.location = location
        self._name = name
        self._in_decomposition = False

    def walk(self, source: Jaxpr | ClosedJaxpr, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        return self._walk(Body.of(source), arguments)

    def _walk(self, body: Body, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        values = dict(zip(body.params, arguments, strict=True))
        for variable, constant in body.constants.items():
            values[variable] = self.constants.emit(constant, stored(variable.aval), self.location)

        def read(atom: Atom) -> ir.Value:
            if isinstance(atom, core.Literal):
                return self.constants.emit(atom.val, stored(atom.aval), self.location)
            return values[atom]

        # Dead code is skipped, and so may hold anything.
        equations, live = live_equations(body.equations, body.results)
        for step in outlining.with_calls(equations, body.results, self.program.costs):
            with self._at(step.first if isinstance(step, Part) else step):
                operands = [read(atom) for atom in step.invars]
                if isinstance(step, Part):
                    results = self._call_or_walk(step.body, step.body, operands)
                elif work_of(step) > 1 and len(equations) > 1:
                    results = self.walk_shared(form_of(step), Body.around(step), operands)
                else:
                    results = self._lower(step, operands, [x in live for x in step.outvars])
            values.update(zip(step.outvars, results, strict=True))
        return [read(atom) for atom in body.results]

    def walk_shared(self, key: Hashable, body: Body, operands: ops.Values) -> list[ir.Value]:
        """For code that may recur, which `key` stands for. Once it has, it may be called."""
        costs = self.program.costs
        if costs.has_recurred(key) and all(operands) and costs.should_call(key, body):
            return self._call_or_walk(key, body, operands)
        with costs.inlining(key):
            return self._walk(body, operands)

    def _call_or_walk(self, key: Hashable, body: Body, operands: ops.Values) -> list[ir.Value]:
        program = self.program
        if key not in program.held:
            program.held[key] = body.held_arguments() if program.costs.may_outline(body) else None
        if (arguments := program.held[key]) is None:
            return self._walk(body, operands)
        versions = {k: x for k, x in self.updated.items() if k in arguments}
        operands = [*operands, *(x for x in versions.values() if x not in operands)]
        held = {k: operands.index(x) for k, x in versions.items()}
        if (key := (key, *held.items())) not in program.functions:
            program.functions[key] = self._define(body, [x.type for x in operands], held)
        function, constants = program.functions[key]
        operands += [self.constants.emit(*x, self.location) for x in constants.passed]
        results = list((call := function.call(operands)).results)
        self.updated.update({k: results[position] for k, position in function.held.items()})
        self.may_fail |= function.may_fail
        if function.may_fail and self.updated:
            self._declare_once(conventions.HAS_FAILED, [], [types.integer(1)])
            functions.on_failure(call, self.write_back)
        return [results[position] for position in function.results]

    def _define(
        self, body: Body, signature: Sequence[ir.Type], held: Mapping[int, int]
    ) -> tuple[Function, Constants]:
        """`held` gives the parameter for each of the program's arguments that `body` updates."""
        name = f"function_{len(self.program.declared)}"
        operation = self._declare_once(name, [], [])
        assert operation
        with ops.block(operation.regions[0], signature) as params:
            constants = Constants(operation.regions[0].blocks[0], limits.SMALL_BYTES)
            callee = Walker(self.program, constants, self.location, name)
            callee._in_decomposition = self._in_decomposition
            callee.updated = {k: params[position] for k, position in held.items()}
            results = callee._walk(body, params[: len(body.params)])
            lasts = {k: (position, callee.updated[k]) for k, position in held.items()}
            sources = body.updated_params()
            function = Function.finish(operation, results, sources, lasts, callee.may_fail)
        self.module.body.append(operation)  # After those that it calls.
        return function, constants

    def write_back(self) -> None:
        """The caller is to see the stores so far, and no later one. This use keeps both true."""
        versions, name = list(self.updated.values()), conventions.WRITE_BACK + self._name
        self._declare_once(name, [x.type for x in versions], [])
        ops.call(name, versions)

    def _declare_once(
        self, name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type]
    ) -> ir.Operation | None:
        if name in self.program.declared:
            return None
        self.program.declared.add(name)
        return self.declare(name, arguments, results)

    def new_place(self) -> Place:
        """The start of the current block, with the updated inputs as they are now."""
        return Place(dict(self.updated))

    def declare(
        self, name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type]
    ) -> ir.Operation:
        with ir.InsertionPoint(self.module.body):
            return ops.function(name, arguments, results)

    def trace(
        self, fn: Callable[..., object], avals: Sequence[Aval], key: Hashable = None
    ) -> ClosedJaxpr:
        try:
            key = None if key is None else (key, *avals)
            jaxpr = self.program.decompositions.get(key)
        except TypeError:  # A parameter is not hashable.
            key = jaxpr = None
        if jaxpr is None:
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                jaxpr = jax_internals.of_plain_arrays(jax_internals.trace_flat(fn, avals))
            if key is not None:
                self.program.decompositions[key] = jaxpr
        return jaxpr

    def walk_decomposition(
        self, jaxpr: ClosedJaxpr, arguments: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """All that it emits is put down to the current line."""
        outer, self._in_decomposition = self._in_decomposition, True
        try:
            return self.walk_shared(jaxpr.jaxpr, Body.of(jaxpr), arguments)
        finally:
            self._in_decomposition = outer

    @contextmanager
    def _at(self, equation: Equation) -> Iterator[None]:
        outer = self.location
        if not self._in_decomposition:
            # JAX caches the jaxprs of its own functions, with the lines of their first caller.
            self.location = jax_internals.equation_location(equation) or outer
        try:
            with mlir_location(self.location), equation.ctx.manager:
                yield
        except Error as error:
            error.location = error.location or self.location
            raise
        except core.InconclusiveDimensionOperation as error:
            raise CompileError(
                f"`{equation.primitive.name}` cannot be compiled for these symbolic sizes: "
                + str(error).partition("\n")[0],
                self.location,
                "Give that axis a fixed size in `shapes`.",
            ) from error
        finally:
            self.location = outer

    def _lower(
        self, equation: Equation, operands: list[ir.Value], used: list[bool]
    ) -> list[ir.Value]:
        primitive, params = equation.primitive, equation.params
        known = [self.constants.small[x] for x in operands if x in self.constants.small]
        is_constant = len(known) == len(operands) and primitive not in USER_RULES
        if is_constant and (items := folding.fold(equation, known)) is not None:
            return [self.constants.emit(items, aval_of(equation.outvars[0]), self.location)]
        self.program.costs.work += work_of(equation)
        limits.check_operations(self.program.costs.work, self.location)
        avals_in = [stored(atom.aval) for atom in equation.invars]
        avals_out = [stored(variable.aval) for variable in equation.outvars]
        ctx = Context(self, equation, avals_in, avals_out, used)
        for aval in avals_out:
            check_supported(aval)
            self.demands.of_array(aval.shape, self.location)
        dims = (dim for aval in avals_out for dim in aval.shape)
        is_idle = all(map(is_empty, avals_out)) and not equation.effects
        if is_idle and all(map(self.symbols.is_bound, dims)):
            return [ctx.empty(aval) for aval in avals_out]
        found = USER_RULES.get(primitive) or RULES.get(primitive.name)
        results = found(ctx, *operands, **params) if found else NotImplemented
        if results is NotImplemented and primitive.name in DECOMPOSITIONS:
            results = ctx.expand(DECOMPOSITIONS[primitive.name], operands, params)
        elif results is NotImplemented:
            results = RULES[ANY_OTHER](ctx, *operands, **params)
        results = [results] if isinstance(results, ir.Value) else list(results)
        triples = zip(results, avals_out, used, strict=True)
        return spread([_typed(x, aval, primitive) for x, aval, wanted in triples if wanted], used)


ANY_OTHER = "*"  # The name of the rule for a primitive that has neither rule nor decomposition.


@dataclass
class Context:
    """What a rule knows about its equation, and its way back into the walker."""

    walker: Walker
    equation: Equation
    avals_in: list[Aval]
    avals_out: list[Aval]
    used: list[bool]  # A rule may give None for a result that is not used.

    @property
    def primitive(self) -> Primitive:
        return self.equation.primitive

    @property
    def aval_out(self) -> Aval:
        return self.avals_out[0]

    @property
    def result_types(self) -> list[ir.Type]:
        return [types.of_aval(aval) for aval in self.avals_out]

    @property
    def location(self) -> Location | None:
        return self.walker.location

    def size(self, dim: Dim) -> Size:
        """An int for a static size, and an `index` value for a symbolic one. It never wraps."""
        self.walker.demands.of_size(dim, self.location)
        return self.walker.symbols.size(dim)

    def sizes(self, dims: Sequence[Dim]) -> list[Size]:
        return [self.size(dim) for dim in dims]

    def empty(self, aval: Aval) -> ir.Value:
        """A tensor of this type with undefined contents, to serve as an output."""
        return tensors.empty(self.sizes(aval.shape), types.element(aval.dtype))

    def inline(self, jaxpr: Jaxpr | ClosedJaxpr, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        return self.walker.walk(jaxpr, arguments)

    def inline_or_call(self, jaxpr: Jaxpr | ClosedJaxpr, arguments: ops.Values) -> list[ir.Value]:
        return self.walker.walk_shared(jaxpr, Body.of(jaxpr), arguments)

    def inline_in_region(
        self, jaxpr: ClosedJaxpr, arguments: Sequence[ir.Value], is_branch: bool = False
    ) -> list[ir.Value]:
        """As `inline`, for a loop body or a branch: the sizes that it binds end with it."""
        updated = dict(self.walker.updated)
        with (
            self.walker.symbols.scope(self.walker.new_place() if is_branch else None),
            nullcontext() if is_branch else self.walker.program.costs.in_loop(jaxpr),
        ):
            results = self.walker.walk(jaxpr, arguments)
        self.walker.updated = updated
        return results

    def call(
        self,
        fn: Callable[..., object],
        arguments: Sequence[ir.Value],
        avals: Sequence[Aval] | None = None,
    ) -> list[ir.Value]:
        """Lowers a JAX function of `arguments`, which by default are typed as the operands."""
        jaxpr = self.walker.trace(fn, self.avals_in if avals is None else avals)
        return self.walker.walk_decomposition(jaxpr, arguments)

    def expand(
        self, fn: Callable[..., object], operands: Sequence[ir.Value], params: dict[str, object]
    ) -> list[ir.Value]:
        """Lowers `fn(*operands, **params)` in place of the equation. Like ones share a trace."""
        key = (self.primitive, self.equation.ctx, *params.items())
        avals = list(map(aval_of, self.equation.invars))
        jaxpr = self.walker.trace(functools.partial(fn, **params), avals, key)
        if not all(self.used):
            jaxpr = jax_internals.without_dead_code(jaxpr, self.used)
        return spread(self.walker.walk_decomposition(jaxpr, operands), self.used)

    def declare(
        self, name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type]
    ) -> ir.Operation:
        """Declares an external function in the module, for `func.call`."""
        return self.walker.declare(name, arguments, results)


def spread(values: Sequence[ir.Value], present: Sequence[bool]) -> list[Any]:
    """Undoes `itertools.compress`. The gaps hold None, for results that nothing reads."""
    rest = iter(values)
    return [next(rest) if flag else None for flag in present]


def mlir_location(location: Location | None) -> ir.Location:
    if location is None:
        return ir.Location.unknown()
    return ir.Location.file(location.file, location.line, location.column)


def stored(aval: core.AbstractValue) -> Aval:
    """Tokens and float0 arrays hold nothing, which a further axis of size 0 expresses."""
    if isinstance(aval, core.AbstractToken) or getattr(aval, "dtype", None) == jax.dtypes.float0:
        return array_aval((*getattr(aval, "shape", ()), 0), bool)
    unchecked: Any = aval  # `check_supported` refuses what is no array.
    return unchecked


def is_empty(aval: Aval) -> bool:
    """Whether the array is sure to have no elements. One with symbolic sizes still may."""
    return any(isinstance(dim, int) and dim == 0 for dim in aval.shape)


def check_supported(aval: Aval) -> None:
    dtype = getattr(aval, "dtype", None)
    if not isinstance(aval, core.ShapedArray) or not types.is_supported(dtype):
        raise CompileError(
            f"values of type {aval.str_short()} are not supported",
            remedy="Use bool, an integer of 8 to 64 bits, float16, bfloat16, float32, float64, "
            "complex64 or complex128.",
        )


def _typed(value: ir.Value | None, aval: Aval, primitive: Primitive) -> ir.Value:
    assert value is not None
    expected = types.of_aval(aval)
    if value.type == expected:
        return value
    actual = value.type
    if (
        aval.shape
        and isinstance(actual, ir.RankedTensorType)
        and (actual.element_type, actual.rank) == (expected.element_type, expected.rank)
        and all(a == b or types.DYNAMIC in (a, b) for a, b in zip(actual.shape, expected.shape))
    ):
        return tensors.cast(value, expected)
    raise CompileError(f"the rule for `{primitive.name}` gave {actual} where {expected} is due")


def array_aval(shape: Sequence[Dim], dtype: Any) -> Aval:
    return core.ShapedArray(tuple(shape), dtype if types.is_key(dtype) else np.dtype(dtype))
