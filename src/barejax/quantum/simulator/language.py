"""Variables, arrays, loops and functions as Python statements, which emit MLIR as they run.

    with counting(size) as i, when(items[i] > 0):
        total.set(total + items[i])

Integers have 32 bits. An array is a pointer for LLVM, and a memref where source is written.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

import jax
import numpy as np
from jax.typing import DTypeLike

from barejax.core import abi
from barejax.core.options import Options
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir.linkage import make_internal, set_llvm_attributes
from barejax.pipeline.vectorize import pointers, vectors

_P = ParamSpec("_P")
_Owner = TypeVar("_Owner")
_Arrays = TypeVar("_Arrays")

INT = np.dtype(np.int32)
Integer = Number | int


@dataclass
class _Draft:
    """The module that is being written."""

    module: ir.Module
    options: Options
    services: memrefs.Services
    names: dict[object, str] = field(default_factory=dict)
    entries: list[ir.Block] = field(default_factory=list)  # Of the functions that are open.

    @property
    def has_pointers(self) -> bool:
        return not self.options.target.language

    @property
    def context(self) -> list[ir.Value]:
        """What the services take, and so the first argument of every function on pointers."""
        return [self.entries[-1].arguments[0]] if self.has_pointers else []


class _Writing(threading.local):
    unit: _Draft


_now = _Writing()


@contextmanager
def writing(module: ir.Module, options: Options) -> Iterator[None]:
    _now.unit = _Draft(module, options, memrefs.Services(module))
    try:
        yield
    finally:
        del _now.unit


def integer(number: Integer) -> Number:
    return number if isinstance(number, Number) else Number.constant(int(number), INT)


def splat(number: Number, lanes: int) -> Number:
    return Number(vectors.splat(number.value, lanes), number.dtype)


def vector_of(items: Sequence[Number]) -> Number:
    if len(items) == 1:
        return items[0]
    return Number(vectors.transpose([item.value for item in items])[0], items[0].dtype)


def lane_sum(vector: Number) -> Number:
    return Number(vectors.fold(vector.value, lambda *x: ops.value("arith.addf", x)), vector.dtype)


def sum_of_products(
    terms: Sequence[tuple[int, Number, Number]], start: Number | None = None
) -> Number:
    """Each term has a sign and two factors. Without a `start`, the first must be positive."""
    for sign, left, right in terms:
        product = left.relaxed("contract", "arith.mulf", right)
        name = "arith.addf" if sign > 0 else "arith.subf"
        start = product if start is None else start.relaxed("contract", name, product)
    assert start is not None
    return start


def _index(number: Integer) -> ir.Value:
    if isinstance(number, Number):
        return ops.value("arith.index_castui", [number.value], types.index())
    return ops.index(int(number))


@dataclass(frozen=True)
class Cells:
    """Items in memory, from `start` on. Where `lanes` is more than 1, each is a vector."""

    memory: ir.Value
    dtype: np.dtype
    start: Integer = 0
    lanes: int = 1

    @staticmethod
    def on_stack(dtype: DTypeLike, count: int, lanes: int = 1) -> "Cells":
        unit, dtype = _now.unit, np.dtype(dtype)
        element, alignment = types.element(dtype), dtype.itemsize * lanes
        if unit.has_pointers:
            aligned = ops.integer_attribute(alignment)
            memory = pointers.on_stack(unit.entries[-1], element, count * lanes, alignment=aligned)
        else:
            with ir.InsertionPoint.at_block_begin(unit.entries[-1]):
                memory = memrefs.on_stack([count], element, alignment)
        return Cells(memory, dtype, lanes=lanes)

    def __add__(self, count: Integer) -> "Cells":
        if _now.unit.has_pointers:
            return Cells(self._pointer(count), self.dtype, lanes=self.lanes)
        return Cells(self.memory, self.dtype, self.start + count)

    def unless(self, condition: Number, other: "Cells") -> "Cells":
        """This array, or the `other` one where `condition` holds."""
        memory = ops.select(condition.value, other.memory, self.memory)
        start = 0 if _now.unit.has_pointers else condition.where(integer(other.start), self.start)
        return Cells(memory, self.dtype, start, self.lanes)

    def in_vectors(self, lanes: int) -> "Cells":
        return Cells(self.memory, self.dtype, self.start, lanes)

    def _pointer(self, place: Integer) -> ir.Value:
        item = types.with_lanes(types.element(self.dtype), self.lanes)
        return pointers.advance(
            self.memory, place if isinstance(place, int) else _index(place), item
        )

    def __getitem__(self, place: Integer) -> Number:
        if not _now.unit.has_pointers:
            return Number(tensors.extract(self.memory, [_index(self.start + place)]), self.dtype)
        loaded = pointers.load(self._pointer(place), types.element(self.dtype), self.lanes)
        return Number(loaded, self.dtype)

    def __setitem__(self, place: Integer, item: Number | float) -> None:
        type_ = types.with_lanes(types.element(self.dtype), self.lanes)
        value = item.value if isinstance(item, Number) else ops.constant(item, type_)
        if _now.unit.has_pointers:
            pointers.store(value, self._pointer(place))
        else:
            memrefs.store(value, self.memory, [_index(self.start + place)])

    def read(self, count: int) -> list[Number]:
        return [self[k] for k in range(count)]

    def write(self, items: Sequence[Number | float]) -> None:
        for k, item in enumerate(items):
            self[k] = item


class Variable(Number):
    """A number that can be set. Each use reads it anew."""

    def __init__(self, first: Integer) -> None:
        first = integer(first)
        self.dtype, self.kind = first.dtype, first.kind
        self._cell = Cells.on_stack(first.dtype, 1, types.lanes_of(first.value.type))
        self.set(first)

    @property
    def value(self) -> ir.Value:  # type: ignore[override]
        return self.get().value

    def get(self) -> Number:
        return self._cell[0]

    def set(self, number: Number | float) -> None:
        self._cell[0] = number


@contextmanager
def _body(region: ir.Region, argument_types: Sequence[ir.Type] = ()) -> Iterator[list[ir.Value]]:
    with ops.block(region, argument_types) as arguments:
        yield arguments
        ops.create("scf.yield")


@contextmanager
def when(condition: Number) -> Iterator[None]:
    with _body(ops.create("scf.if", [condition.value], regions=2).regions[0]):
        yield


@contextmanager
def otherwise() -> Iterator[None]:
    """It must come straight after a `when`."""
    operations = ir.InsertionPoint.current.block.operations
    with _body(operations[len(operations) - 1].regions[1]):
        yield


@contextmanager
def counting(stop: Integer, start: Integer = 0) -> Iterator[Number]:
    bounds = [integer(bound).value for bound in (start, stop, 1)]
    with _body(ops.create("scf.for", bounds, regions=1).regions[0], [bounds[0].type]) as (counter,):
        yield Number(counter, INT)


@contextmanager
def looping(goes_on: Callable[[], Number]) -> Iterator[None]:
    loop = ops.create("scf.while", regions=2)
    with ops.block(loop.regions[0]):
        ops.create("scf.condition", [goes_on().value])
    with _body(loop.regions[1]):
        yield


Argument = Cells | Number | int


def _types_of(dtype: np.dtype, is_array: bool, takes_start: bool = True) -> list[ir.Type]:
    element = types.element(dtype)
    if not is_array:
        return [element]
    if _now.unit.has_pointers:
        return [types.pointer()]
    return [types.memref([None], element), *[types.integer(32)] * takes_start]


def _values_of(argument: Argument) -> list[ir.Value]:
    if not isinstance(argument, Cells):
        return [integer(argument).value]
    if _now.unit.has_pointers:
        return [argument.memory]
    whole = ops.value("memref.cast", [argument.memory], _types_of(argument.dtype, True)[0])
    return [whole, integer(argument.start).value]


@contextmanager
def _function(
    name: str, signature: Sequence[ir.Type], results: Sequence[ir.Type] = (), private: bool = True
) -> Iterator[tuple[ir.Operation, list[ir.Value]]]:
    unit = _now.unit
    with ir.InsertionPoint(unit.module.body):
        function = ops.function(name, signature, results, private)
    with ops.block(function.regions[0], signature) as arguments:
        unit.entries.append(function.regions[0].blocks[0])
        yield function, arguments
        unit.entries.pop()


def _new_name(key: object, title: str) -> str:
    unit = _now.unit
    return unit.names.setdefault(
        key, f"quantum_{title.strip('_')}_{len(unit.module.body.operations)}"
    )


def procedure(
    method: Callable[Concatenate[_Owner, _P], None],
) -> Callable[Concatenate[_Owner, _P], None]:
    """Makes a method a function of the module, which is emitted once for each of its objects.

    Its arguments are arrays, numbers and tuples of them.
    """

    @functools.wraps(method)
    def call(owner: _Owner, *trees: object) -> None:
        unit, key, (arguments, tree) = _now.unit, (owner, method), jax.tree.flatten(trees)
        operands = [*unit.context, *(value for x in arguments for value in _values_of(x))]
        if key not in unit.names:
            name = _new_name(key, method.__name__)
            with _function(name, [x.type for x in operands]) as (function, given):
                rest = iter(given[len(unit.context) :])
                method(owner, *jax.tree.unflatten(tree, [_parameter(x, rest) for x in arguments]))  # type: ignore[call-arg, arg-type]
                ops.create("func.return")
            make_internal(function)
        ops.call(unit.names[key], operands)

    return call  # type: ignore[return-value]


def _parameter(like: Argument, rest: Iterator[ir.Value]) -> Cells | Number:
    if not isinstance(like, Cells):
        return Number(next(rest), like.dtype if isinstance(like, Number) else INT)
    memory = next(rest)
    start = 0 if _now.unit.has_pointers else Number(next(rest), INT)
    return Cells(memory, like.dtype, start, like.lanes)


@dataclass(frozen=True)
class CellsOf:
    """The type of a parameter."""

    dtype: np.dtype


def define_entry(name: str, body: Callable[..., None], *parameters: object) -> None:
    """A function as `pipeline.libraries` specifies.

    Its `parameters` are dtypes, `CellsOf` them, and tuples of those.
    """
    unit, (kinds, tree) = _now.unit, jax.tree.flatten(parameters)
    shapes = [(x.dtype, True) if isinstance(x, CellsOf) else (x, False) for x in kinds]
    signature = [type_ for x, y in shapes for type_ in _types_of(x, y, takes_start=False)]
    context, status = [[x] * unit.has_pointers for x in (types.pointer(), types.integer(32))]
    with _function(name, [*context, *signature], status, False) as (function, given):
        pairs = zip(given[len(context) :], shapes)
        body(
            *jax.tree.unflatten(
                tree, [(Cells if is_array else Number)(x, y) for x, (y, is_array) in pairs]
            )
        )
        ops.create("func.return", [poll().value] if status else [])
    set_llvm_attributes(function)


def poll() -> Number:
    """Not zero once the call has been interrupted."""
    unit = _now.unit
    if not unit.options.interruptible:
        return integer(0)
    return Number(unit.services.call(abi.POLL, unit.context, [types.integer(32)])[0], INT)


def share(
    task: Callable[[_Arrays, Number], None], given: _Arrays, count: Number, pays: Number
) -> None:
    """Runs the procedure `task(given, k)` for each `k` below `count`, on threads if that pays."""
    unit, pointer, i64 = _now.unit, types.pointer(), types.integer(64)
    arrays, tree = jax.tree.flatten(given)

    def alone() -> None:
        with counting(count) as k:
            task(given, k)

    if not unit.options.threaded:
        return alone()
    name, signature = _new_name(object(), "task"), [pointer, i64, i64]
    with _function(name, signature) as (function, (closure, number, _)):
        # A task may call no service but the poll, so any pointer serves as its context.
        memories = (pointers.load_plain(closure, k, pointer) for k in range(len(arrays)))
        own = [Cells(memory, x.dtype, lanes=x.lanes) for memory, x in zip(memories, arrays)]
        task(
            jax.tree.unflatten(tree, own),
            Number(number, np.dtype(np.int64)).cast("arith.trunci", INT),
        )
        ops.create("func.return")
    make_internal(function)
    with when(pays):
        closure = pointers.on_stack(unit.entries[-1], pointer, len(arrays))
        for k, array in enumerate(arrays):
            pointers.store_plain(array.memory, closure, k)
        type_, symbol = ir.FunctionType.get(signature, []), ir.FlatSymbolRefAttr.get(name)
        address = pointers.reinterpret(ops.value("func.constant", [], type_, value=symbol), pointer)
        operands = [*unit.context, address, closure, count.cast("arith.extsi", np.int64).value]
        unit.services.call(abi.PARALLEL, operands, [types.integer(32)])
    with otherwise():
        alone()
