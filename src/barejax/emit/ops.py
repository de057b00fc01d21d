"""Creates operations at the current insertion point and location.

These go through `Operation.create`, which is three times as fast as the generated dialect
classes.
"""

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from barejax.emit import types
from barejax.mlir import ir

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)

_DIALECTS = (
    "arith",
    "cf",
    "complex",
    "func",
    "linalg",
    "llvm",
    "math",
    "memref",
    "scf",
    "tensor",
    "vector",
)

# The bindings import a dialect's module when they first meet one of its operations. Doing it now
# keeps a third of a second of imports, and their lock, out of the first call.
for _name in _DIALECTS:
    importlib.import_module(f"barejax.mlir.dialects.{_name}")

Values = Sequence[ir.Value]


def create(
    name: str,
    operands: Values = (),
    results: Sequence[ir.Type] = (),
    attributes: Mapping[str, ir.Attribute] | None = None,
    regions: int = 0,
) -> ir.Operation:
    return ir.Operation.create(name, results, operands, attributes, None, regions)


def value(name: str, operands: Values, type_: ir.Type | None = None, **attributes: Any) -> ir.Value:
    """The one result of a new operation; by default it has the type of the last operand."""
    result = operands[-1].type if type_ is None else type_
    return ir.Operation.create(name, [result], operands, attributes or None).result


def fastmath(*flags: str) -> ir.Attribute:
    """With "contract", a product and a sum may become one multiply-add."""
    return ir.Attribute.parse(f"#arith.fastmath<{','.join(flags) or 'none'}>")


def fastmath_flags(operation: ir.Operation) -> list[str]:
    listed = str(operation.attributes["fastmath"]).partition("<")[2].rstrip(">")
    return [flag for flag in listed.replace(",", " ").split() if flag != "none"]


def integer_attribute(number: int, bits: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(types.integer(bits), number)


def segments(*sizes: int) -> ir.Attribute:
    """The `operandSegmentSizes` of an operation that has several lists of operands."""
    return ir.DenseI32ArrayAttr.get(list(sizes))


def scalar_attribute(number: Any, type_: ir.Type) -> ir.Attribute:
    """Integers wrap to the type's width."""
    if isinstance(type_, ir.FloatType):
        return ir.FloatAttr.get(type_, float(number))
    bits = getattr(type_, "width", 64)
    half = 1 << (bits - 1)
    wrapped = (int(number) + half) % (2 * half) - half
    if bits > 64:
        return ir.Attribute.parse(f"{wrapped} : {type_}")
    return ir.IntegerAttr.get(type_, wrapped)


def constant(number: Any, type_: ir.Type) -> ir.Value:
    """A scalar, or a vector with `number` in every lane."""
    if isinstance(type_, ir.ComplexType):
        number = complex(number)
        parts = [constant(part, type_.element_type) for part in (number.real, number.imag)]
        return value("complex.create", parts, type_)
    scalar = types.scalar_of(type_)
    attribute = scalar_attribute(number, scalar)
    if scalar is not type_:
        attribute = ir.DenseElementsAttr.get_splat(type_, attribute)
    return ir.Operation.create("arith.constant", [type_], [], {"value": attribute}).result


def index(number: int | ir.Value) -> ir.Value:
    return number if isinstance(number, ir.Value) else constant(number, types.index())


def on_indices(name: str, *operands: int | ir.Value) -> ir.Value:
    """The operation of `arith` that has this name. A Python integer is a constant `index`."""
    return value(f"arith.{name}", list(map(index, operands)))


def compare(predicate: str, left: ir.Value, right: ir.Value) -> ir.Value:
    is_float = isinstance(types.scalar_of(left.type), ir.FloatType)
    number = (FLOAT_PREDICATES if is_float else INTEGER_PREDICATES).index(predicate)
    result = types.with_lanes(types.integer(1), types.lanes_of(left.type))
    name = "arith.cmpf" if is_float else "arith.cmpi"
    return value(name, [left, right], result, predicate=integer_attribute(number))


def either(flags: Values) -> ir.Value:
    return functools.reduce(lambda *pair: value("arith.ori", pair), flags)


def select(condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    return value("arith.select", [condition, if_true, if_false])


@contextmanager
def block(region: ir.Region, argument_types: Sequence[ir.Type] = ()) -> Iterator[list[ir.Value]]:
    """Appends a block to `region`, inserts into it, and gives its arguments."""
    locations = [ir.Location.current] * len(argument_types)
    new = ir.Block.create_at_start(region, argument_types, locations)
    with ir.InsertionPoint(new):
        yield list(new.arguments)


def for_loop(
    start: int | ir.Value,
    stop: int | ir.Value,
    step: int | ir.Value,
    carried: Values,
    body: Callable[[ir.Value, list[ir.Value]], Values],
    attributes: dict[str, ir.Attribute] | None = None,
) -> list[ir.Value]:
    """An `scf.for`: `body(counter, carried)` returns the next carried values."""
    carried_types = [item.type for item in carried]
    bounds = [index(start), index(stop), index(step)]
    loop = create("scf.for", [*bounds, *carried], carried_types, attributes, regions=1)
    with block(loop.regions[0], [bounds[0].type, *carried_types]) as arguments:
        create("scf.yield", body(arguments[0], arguments[1:]))
    return list(loop.results)


def while_loop(
    carried: Values,
    condition: Callable[[list[ir.Value]], ir.Value],
    body: Callable[[list[ir.Value]], Values],
) -> list[ir.Value]:
    carried_types = [item.type for item in carried]
    loop = create("scf.while", carried, carried_types, regions=2)
    with block(loop.regions[0], carried_types) as arguments:
        create("scf.condition", [condition(arguments), *arguments])
    with block(loop.regions[1], carried_types) as arguments:
        create("scf.yield", body(arguments))
    return list(loop.results)


def branch(
    condition: ir.Value,
    if_true: Callable[[], Values | None],
    if_false: Callable[[], Values | None] | None = None,
    results: Sequence[ir.Type] = (),
) -> list[ir.Value]:
    """An `scf.if`. Each side returns one value for each of `results`."""
    operation = create("scf.if", [condition], results, regions=2)
    for region, side in zip(operation.regions, (if_true, if_false)):
        if side is not None:
            with block(region):
                create("scf.yield", side() or ())
    return list(operation.results)


def function(
    name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type], private: bool = True
) -> ir.Operation:
    """A `func.func` with no body yet, which is a declaration until it gets a block."""
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get(list(arguments), list(results))),
    }
    if private:
        attributes["sym_visibility"] = ir.StringAttr.get("private")
    return create("func.func", attributes=attributes, regions=1)


def call(name: str, operands: Values, results: Sequence[ir.Type] = ()) -> list[ir.Value]:
    callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
    return list(create("func.call", operands, results, callee).results)


def new_context(all_dialects: bool = False) -> ir.Context:
    """Each compilation has its own, so that threads share nothing and its memory is freed."""
    # Loading every dialect takes a tenth of a short compilation. Parsing loads others on demand.
    context = ir.Context(load_on_create_dialects=None if all_dialects else [])
    for name in _DIALECTS:
        context.get_dialect_descriptor(name)
    context.enable_multithreading(False)
    return context
