"""Expresses MLIR's scalar operations in those of a scalar program.

A value is a tuple of parts: two for a complex number, one of 32 bits for each word of an integer
that is wider than 64, low word first, and otherwise one. A 16-bit float is its bits.
"""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from barejax.backend.scalar.builder import FLOAT_COMPARISONS, Emitter
from barejax.backend.scalar.program import BOOL, F32, F64, I8, I16, I32, I64, ScalarType, Value
from barejax.emit import ops
from barejax.mlir import ir

Parts = tuple[Value, ...]

_WORD = 32
_DIRECT = """
    addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi maxsi minui maxui
    ctlz ctpop addf subf mulf divf negf absf sqrt copysign
    sitofp uitofp fptosi fptoui extf truncf bitcast
"""
_ON_BOOLEANS = {"addi": "xori", "subi": "xori", "muli": "andi", "minui": "andi", "maxui": "ori"}
_ON_BOOLEANS |= {"minsi": "ori", "maxsi": "andi"}
_RESIZINGS = {"extsi": True, "index_cast": True, "trunci": True}
_RESIZINGS |= {"extui": False, "index_castui": False}


class UnsupportedError(Exception):
    """There is no such operation or type in a scalar program."""


def part_types(type_: ir.Type) -> tuple[ScalarType, ...]:
    if isinstance(type_, ir.ComplexType):
        return part_types(type_.element_type) * 2
    known = {"index": I64, "f16": I16, "bf16": I16, "f32": F32, "f64": F64}
    known |= {f"i{x.bits}": x for x in (BOOL, I8, I16, I32, I64)}
    if (name := str(type_)) in known:
        return (known[name],)
    if isinstance(type_, ir.IntegerType) and type_.width % _WORD == 0:
        return (I32,) * (type_.width // _WORD)
    raise UnsupportedError


def _is_wide(type_: ir.Type) -> bool:
    return isinstance(type_, ir.IntegerType) and type_.width > 64


class Translator:
    """Emits the equivalent of one operation at a time."""

    def __init__(self, emit: Emitter) -> None:
        self._emit = emit

    def results(self, operation: ir.Operation, operands: Sequence[Parts]) -> list[Parts]:
        dialect, _, name = operation.name.partition(".")
        type_ = operation.results[0].type
        if name == "constant":
            return [self._constant(operation.attributes["value"], type_)]
        if operation.name == "ub.poison":
            return [tuple(self._emit.constant(0, x) for x in part_types(type_))]
        if name == "select":
            (condition,), *sides = operands
            return [tuple(self._emit(name, condition, *pair) for pair in zip(*sides))]
        if dialect == "complex":
            return [self._complex(name, operands)]
        if name in ("mului_extended", "mulsi_extended"):
            low, high = self._long_product(operands[0][0], operands[1][0], "si" in name)
            return [(low,), (high,)]
        if _is_wide(type_) or _is_wide(operation.operands[0].type):
            return [self._wide(name, operands, part_types(type_))]
        (scalar,) = part_types(type_)
        return [(self._scalar(operation, name, [x for (x,) in operands], scalar),)]

    def _constant(self, attribute: ir.Attribute, type_: ir.Type) -> Parts:
        scalars, emit = part_types(type_), self._emit
        if isinstance(type_, ir.ComplexType):
            return tuple(emit.constant(attribute[k].value, x) for k, x in enumerate(scalars))
        if _is_wide(type_):
            whole = int(str(attribute).partition(" ")[0])
            return tuple(emit.constant(whole >> _WORD * k, I32) for k in range(len(scalars)))
        number = attribute.value
        if narrow := {"f16": np.float16, "bf16": jnp.bfloat16}.get(str(type_)):
            number = int(np.array(number, narrow).view(np.int16))
        return (emit.constant(number, scalars[0]),)

    def _scalar(
        self, operation: ir.Operation, name: str, values: list[Value], to: ScalarType
    ) -> Value:
        emit, first = self._emit, values[0]
        if name in _RESIZINGS:
            return emit.resized(first, to, _RESIZINGS[name])
        if name == "cmpf":
            return self._compared(
                ops.FLOAT_PREDICATES[operation.attributes["predicate"].value], *values
            )
        if name == "cmpi":
            name = ops.INTEGER_PREDICATES[operation.attributes["predicate"].value]
            if first.scalar == BOOL and name.startswith("s"):
                name, values = f"u{name[1:]}", values[::-1]
            return emit(name, *values)
        if operation.name == "llvm.intr.expect":
            return first
        if first.scalar == BOOL and name.endswith("itofp"):
            values = [emit.resized(first, I8, name == "sitofp")]
        if name in _DIRECT.split():
            name = _ON_BOOLEANS.get(name, name) if to == BOOL else name
            is_free = name == "addf" and "reassoc" in ops.fastmath_flags(operation)
            is_index = isinstance(operation.result.type, ir.IndexType)
            return emit(name, *values, to=to, is_index=is_index, in_any_order=is_free)
        return self._composed(name, first, values[-1])

    def _composed(self, name: str, x: Value, y: Value) -> Value:
        emit = self._emit
        match name:
            case "absi":
                return emit("maxsi", x, emit("subi", 0, x))
            case "cttz":
                return emit("ctpop", emit("andi", emit("xori", x, -1), emit("subi", x, 1)))
            case "floordivsi" | "ceildivsi":
                rest, is_floor = emit("remsi", x, y), name == "floordivsi"
                side = emit("slt" if is_floor else "sge", emit("xori", rest, y), 0)
                step = emit("extui", emit("andi", emit("ne", rest, 0), side), to=x.scalar)
                return emit("subi" if is_floor else "addi", emit("divsi", x, y), step)
            case "rsqrt":
                return emit("divf", 1.0, emit("sqrt", x))
            case "isnan":
                return emit("une", x, x)
            case "isinf" | "isfinite":
                return emit("oeq" if name == "isinf" else "olt", emit("absf", x), np.inf)
        raise UnsupportedError

    def _compared(self, predicate: str, x: Value, y: Value) -> Value:
        emit = self._emit
        if predicate in FLOAT_COMPARISONS:
            return emit(predicate, x, y)
        if predicate == "one":
            return emit("ori", emit("olt", x, y), emit("ogt", x, y))
        if predicate == "ord":
            return emit("andi", emit("oeq", x, x), emit("oeq", y, y))
        if predicate == "false":
            return emit.constant(0, BOOL)
        opposites = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt"}
        opposite = (opposites | {"uno": "ord", "true": "false"})[predicate]
        return emit.negated(self._compared(opposite, x, y))

    def _complex(self, name: str, operands: Sequence[Parts]) -> Parts:
        emit = self._emit
        if name == "create":
            return (*operands[0], *operands[1])
        if name in ("re", "im"):
            return (operands[0][name == "im"],)
        if name in ("add", "sub"):
            return tuple(emit(f"{name}f", *pair) for pair in zip(*operands))
        if name != "mul":
            raise UnsupportedError
        (a, b), (c, d) = operands
        real = emit("subf", emit("mulf", a, c), emit("mulf", b, d))
        return real, emit("addf", emit("mulf", a, d), emit("mulf", b, c))

    def _long_product(self, x: Value, y: Value, is_signed: bool) -> tuple[Value, Value]:
        emit, scalar = self._emit, x.scalar
        if scalar == I64:
            wide = [self._words(value, 4, is_signed) for value in (x, y)]
            high = self._joined(self._product(*wide)[2:], I64)
        else:
            whole = emit("muli", *(emit.resized(value, I64, is_signed) for value in (x, y)))
            high = emit.resized(emit("shrui", whole, scalar.bits), scalar)
        return emit("muli", x, y), high

    def _words(self, value: Value, count: int, is_signed: bool) -> Parts:
        emit = self._emit
        words = [emit.resized(value, I32, is_signed)]
        if value.scalar == I64:
            words.append(emit.resized(emit("shrsi", value, _WORD), I32))
        return self._extended(words, count, is_signed)

    def _extended(self, words: Sequence[Value], count: int, is_signed: bool) -> Parts:
        emit = self._emit
        fill = emit("shrsi", words[-1], _WORD - 1) if is_signed else emit.constant(0, I32)
        return (*words, *[fill] * count)[:count]

    def _joined(self, words: Parts, to: ScalarType) -> Value:
        emit = self._emit
        if to != I64:
            return emit.resized(words[0], to)
        low, high = (emit.resized(word, I64, False) for word in words[:2])
        return emit("ori", emit("shli", high, _WORD), low)

    def _sum(self, *terms: Value) -> tuple[Value, Value]:
        """The low word of a sum that fits in 64 bits, and the high one."""
        emit, total = self._emit, self._emit.constant(0, I64)
        for term in terms:
            total = emit("addi", total, emit.resized(term, I64, False))
        return emit.resized(total, I32), emit.resized(emit("shrui", total, _WORD), I32)

    def _product(self, x: Parts, y: Parts) -> Parts:
        emit = self._emit
        total = [emit.constant(0, I32)] * len(x)
        for i, left in enumerate(x):
            carry = emit.constant(0, I32)
            for j, right in enumerate(y[: len(x) - i]):
                term = emit("muli", *(emit.resized(word, I64, False) for word in (left, right)))
                total[i + j], carry = self._sum(term, total[i + j], carry)
        return tuple(total)

    def _wide(self, name: str, operands: Sequence[Parts], to: Sequence[ScalarType]) -> Parts:
        emit, x, y, count = self._emit, operands[0], operands[-1], len(to)
        if name == "trunci":
            return x[:count] if count > 1 else (self._joined(x, to[0]),)
        if name in ("extsi", "extui"):
            words = x if len(x) > 1 else self._words(x[0], 2, name == "extsi")
            return self._extended(words, count, name == "extsi")
        if name in ("andi", "ori", "xori"):
            return tuple(emit(name, *pair) for pair in zip(x, y))
        if name == "muli":
            return self._product(x, y)
        if name in ("addi", "subi"):
            total, carry = [], emit.constant(name == "subi", I32)
            for left, right in zip(x, y):
                word, carry = self._sum(left, emit("xori", right, -(name == "subi")), carry)
                total.append(word)
            return tuple(total)
        if name in ("shli", "shrsi", "shrui") and isinstance(amount := y[0].number, int):
            padded = (
                *[emit.constant(0, I32)] * count,
                *self._extended(x, 2 * count + 1, name == "shrsi"),
            )
            skipped, bits = divmod(count * _WORD + (-amount if name == "shli" else amount), _WORD)
            pairs = itertools.pairwise(padded[skipped : skipped + count + 1])
            return tuple(
                emit("ori", emit("shrui", low, bits), emit("shli", high, _WORD - bits))
                if bits
                else low
                for low, high in pairs
            )
        raise UnsupportedError
