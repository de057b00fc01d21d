"""Prints one function of a scalar program."""

import functools
import itertools
import linecache
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from barejax.backend.c import syntax
from barejax.backend.c.expressions import Expressions
from barejax.backend.c.folding import Folding
from barejax.backend.c.storage import Storage
from barejax.backend.c.syntax import Code, CType, signed_type
from barejax.backend.identifiers import Namer, comment_text
from barejax.backend.scalar import naming, ranges
from barejax.backend.scalar.program import (
    BOOL,
    ArrayValue,
    Block,
    Carry,
    Exit,
    For,
    If,
    Invoke,
    Operation,
    Procedure,
    Read,
    Statement,
    Value,
    View,
    While,
    Write,
)
from barejax.core.errors import Location

_COUNTERS = "ijklm"
_LONGEST_EXCERPT = 160


class Surroundings(Protocol):
    """What a function needs of the file that it is printed in."""

    storage: Storage

    def status(self, code: int) -> str:
        """A constant status, perhaps with a comment."""

    def callee(self, procedure: Procedure) -> tuple[str, list[str]]:
        """Its name, and the arguments that come before its own."""

    def service(self, call: Invoke, arguments: Sequence[str], result: str) -> list[str]:
        """The statements for a service. They declare `result`, if there is one."""


class FunctionPrinter:
    """`names` has those of parameters that the caller has chosen."""

    def __init__(
        self, procedure: Procedure, file: Surroundings, namer: Namer, names: Mapping[Value, str]
    ) -> None:
        self._procedure, self._file, self._storage, self._namer = (
            procedure,
            file,
            file.storage,
            namer,
        )
        self._folding = Folding(procedure)
        self._codes: dict[Value, Code] = {}
        self._expressions = Expressions(
            self._code_of, file.storage.helpers, file.storage.most_items
        )
        self._lines: list[str] = []
        self._depth, self._loops, self._temporaries = 1, 0, itertools.count(1)
        self._location: Location | None = None
        self._shown: tuple[str, int] | None = None  # The Python statement of the last comment.
        self._assignment_at = functools.cache(naming.assignment_at)
        self._names = names
        self._fixed: set[str] = set()  # The variables that nothing assigns to, and so need no copy.

    def text(self, start: str, leading: Sequence[str] = ()) -> str:
        """`start` goes up to the parameters, and `leading` are some that come first."""
        procedure, storage = self._procedure, self._storage
        parameters = [*leading, *map(self._parameter, procedure.parameters)]
        returned, others = procedure.returns[:1], procedure.returns[1:]
        outs = [self._namer("other") for _ in others]
        parameters += [f"{signed_type(x.scalar).name} *{name}" for x, name in zip(others, outs)]
        for array in procedure.arrays:
            name, count = self._variable(array), storage.length(array)
            self._lines.append(f"    {storage.item_type(array).name} {name}[{count}] = {{0}};")
        for parameter in procedure.parameters:
            if not self._folding.is_used(parameter):
                self._line(f"(void){self._codes[parameter].text};")
        self._block(procedure.body or [])
        for value, name in zip(others, outs):
            self._line(f"*{name} = {self._expressions.signed(value).text};")
        for value in returned:
            self._line(f"return {self._expressions.signed(value).text};")
        head = syntax.prototype(start, parameters or ["void"])
        return "\n".join([f"{head} {{", *self._lines, "}"])

    def _code_of(self, value: Value) -> Code:
        if isinstance(value, ArrayValue) and value.items is not None:
            return Code(self._storage.global_name(value), self._storage.pointer_type(value))
        return self._codes[value]

    def _parameter(self, value: Value) -> str:
        if isinstance(value, ArrayValue) and value in self._storage.by_value:
            type_ = self._storage.by_value[value]
            self._fixed.add(name := self._variable(value, type_))
            return f"{type_.name} {name}"
        type_ = self._type(value) if isinstance(value, ArrayValue) else signed_type(value.scalar)
        name = self._variable(value, type_, "x" if self._procedure.is_pure else "argument")
        # A function without a status is a library's, which may be given one array twice.
        is_apart = isinstance(value, ArrayValue) and self._procedure.returns
        return _declared(type_, f"restrict {name}" if is_apart else name)

    def _type(self, value: Value) -> CType:
        if isinstance(value, ArrayValue):
            return self._storage.pointer_type(value)
        return self._expressions.variable_type(value)

    def _variable(self, value: Value, type_: CType | None = None, default: str = "") -> str:
        wanted = value.name or default or ("array" if isinstance(value, ArrayValue) else "")
        name = self._names.get(value) or self._namer(wanted or f"t{next(self._temporaries)}")
        self._codes[value] = Code(name, type_ or self._type(value), names=frozenset([name]))
        return name

    def _line(self, text: str) -> None:
        """Each run of lines starts with the Python statement that it comes from."""
        where, statement = self._location, self._assignment_at(self._location)
        if where and statement and self._shown != (where.file, statement.line):
            self._shown = where.file, statement.line
            source = linecache.getline(where.file, statement.line).strip()[:_LONGEST_EXCERPT]
            about = f"{os.path.basename(where.file)}:{statement.line}" + f": {source}" * bool(
                source
            )
            self._lines.append(syntax.wrapped(f"/* {comment_text(about)} */", self._depth))
        self._lines.append(syntax.wrapped(text, self._depth))

    @contextmanager
    def _braces(self, opening: str) -> Iterator[None]:
        self._line(f"{opening} {{")
        self._depth += 1
        with self._namer.scope():
            yield
        self._depth -= 1
        self._lines.append(syntax.INDENT * self._depth + "}")

    def _block(self, block: Block) -> None:
        printers: dict[type, Callable[..., None]] = {
            Operation: self._operation,
            Read: self._read,
            Write: self._write,
            View: self._view,
            For: self._counted_loop,
            While: self._while_loop,
            If: self._branch,
            Exit: lambda x: self._line(self._return(x)),
            Invoke: self._invoke,
        }
        for statement in block:
            self._location = statement.location
            printers[type(statement)](statement)

    def _define(self, value: Value, code: Code) -> None:
        if value in self._folding.inlined or code.text in self._fixed:
            self._codes[value] = code
        else:
            self._hold(value, code)

    def _hold(self, value: Value, code: Code) -> None:
        is_modular = code.type.is_modular
        type_ = syntax.unsigned_type(value.scalar) if is_modular else self._type(value)
        self._line(f"{_declared(type_, self._variable(value, type_))} = {code.text};")

    def _as(self, value: Value, type_: CType) -> Code:
        if not isinstance(value, ArrayValue):
            return self._expressions.converted(value, type_)
        code = self._code_of(value)
        if value in self._storage.by_value:
            code = syntax.unary("&", code, CType(f"{code.type.name} *"))
        return code if f"const {code.type.name}" == type_.name else code.cast(type_)

    def _operation(self, operation: Operation) -> None:
        result = operation.result
        if isinstance(result, ArrayValue):
            condition, *sides = operation.operands
            taken, otherwise = (self._as(x, self._type(result)) for x in sides)
            code = syntax.choice(self._expressions.code(condition), taken, otherwise, taken.type)
        else:
            code = self._expressions.operation(operation)
        self._define(result, code)

    def _item(self, access: Read | Write) -> Code:
        array, storage = self._code_of(access.array), self._storage
        if access.array in storage.by_value:
            return array
        index = self._expressions.address(access.address * storage.words(access.array))
        text = f"{array.text}[{index.text}]"
        return Code(text, storage.item_type(access.array), names=array.names | index.names)

    def _read(self, read: Read) -> None:
        code, scalar = self._item(read), read.result.scalar
        if self._storage.words(read.array) > 1:
            place = syntax.unary("&", code, code.type)
            code = syntax.call(
                self._storage.helpers.read_words(), [place], syntax.unsigned_type(scalar)
            )
        elif scalar == BOOL and code.type != syntax.TRUTH:
            code = syntax.binary(code, "!=", syntax.integer(0), syntax.TRUTH)
        self._define(read.result, code)

    def _write(self, write: Write) -> None:
        item = self._item(write)
        if self._storage.words(write.array) > 1:
            key = self._expressions.unsigned(write.value).text
            self._line(f"{self._storage.helpers.write_words()}(&{item.text}, {key});")
        else:
            self._line(_assignment(item.text, self._as(write.value, item.type)))

    def _view(self, view: View) -> None:
        base = self._as(view.base, self._type(view.base))
        if view.offset != 0:
            offset = self._expressions.address(view.offset * self._storage.words(view.base))
            base = syntax.binary(base, "+", offset, base.type)
        self._hold(view.result, base.cast(self._type(view.result)))

    def _start_carries(self, loop: For | While) -> None:
        for carry in loop.carries:
            variable, initial = carry.variable, carry.initial
            type_ = self._type(variable)
            maker = carry.following.maker
            if maker and maker.name in ("xori", "shrui", "shli") and type_.room[1] > 2**15:
                type_ = syntax.unsigned_type(variable.scalar)
            code = self._as(initial, type_)
            is_own = initial not in self._folding.inlined and code.text not in self._fixed
            is_free = is_own and self._folding.is_last_use(initial, loop)
            if (
                is_free
                and self._codes[initial].type == type_
                and variable.name in ("", initial.name)
            ):
                self._codes[variable] = self._codes[initial]
            else:
                default = (
                    "" if isinstance(variable, ArrayValue) or isinstance(loop, While) else "total"
                )
                name = self._variable(variable, type_, default)
                self._line(f"{_declared(type_, name)} = {code.text};")

    def _advance(self, carries: Sequence[Carry]) -> None:
        """Assigns as if all at once: a variable is set once nothing still reads its old value."""
        pending: dict[str, Code] = {}
        types = {self._codes[x.variable].text: self._codes[x.variable].type for x in carries}
        for carry, (name, type_) in zip(carries, types.items()):
            if (code := self._as(carry.following, type_)).text != name:
                pending[name] = code
        while pending:
            read = {x for name, code in pending.items() for x in code.names if x != name}
            if free := [name for name in pending if name not in read]:
                for name in free:
                    self._line(_assignment(name, pending.pop(name)))
                continue
            name = next(name for name, code in pending.items() if code.names)
            held = self._namer(f"next {name}")
            self._line(f"{_declared(types[name], held)} = {pending[name].text};")
            pending[name] = Code(held, types[name])

    def _counted_loop(self, loop: For) -> None:
        for bound in (loop.stop, loop.step):
            if bound in self._folding.inlined and bound in self._folding.reads_memory:
                self._hold(bound, self._codes[bound])
        self._start_carries(loop)
        start, stop, step = map(self._expressions.signed, (loop.start, loop.stop, loop.step))
        beyond = loop.counter.range[1] + loop.step.range[1]
        reach = ranges.hull(loop.start.range, loop.counter.range, (beyond, beyond))
        type_ = self._expressions.variable_type(Value(loop.counter.scalar, reach))
        with self._namer.scope():
            name = self._variable(loop.counter, type_, _COUNTERS[self._loops % len(_COUNTERS)])
            advance = f"{name}++" if loop.step.number == 1 else f"{name} += {step.text}"
            test = f"{name} < {stop.within(syntax.SUM)}"
            with self._braces(f"for ({type_.name} {name} = {start.text}; {test}; {advance})"):
                self._loops += 1
                self._block(loop.body)
                self._advance(loop.carries)
                self._loops -= 1

    def _while_loop(self, loop: While) -> None:
        self._start_carries(loop)
        for value in loop.exits:
            self._declare(value)
        is_plain = not loop.exits and self._is_folded(loop.head)
        if is_plain:
            self._block(loop.head)
            self._location = loop.location
        opening = (
            f"while ({self._expressions.code(loop.condition).text})" if is_plain else "for (;;)"
        )
        with self._braces(opening):
            if not is_plain:
                self._block(loop.head)
                self._assign(loop.exits)
                ends = syntax.unary("!", self._expressions.code(loop.condition), syntax.TRUTH)
                self._line(f"if ({ends.text}) break;")
            self._block(loop.body)
            self._advance(loop.carries)

    def _is_folded(self, block: Sequence[Statement]) -> bool:
        """Whether it needs no line of its own."""
        return all(x.outputs() and set(x.outputs()) <= self._folding.inlined for x in block)

    def _declare(self, value: Value) -> None:
        type_ = self._type(value)
        self._line(f"{_declared(type_, self._variable(value, type_))};")

    def _assign(self, values: Mapping[Value, Value]) -> None:
        for target, value in values.items():
            variable = self._codes[target]
            self._line(_assignment(variable.text, self._as(value, variable.type)))

    def _return(self, statement: Exit) -> str:
        code = statement.status.number
        if isinstance(code, int):
            return self._file.status(code)
        return f"return {self._expressions.signed(statement.status).text};"

    def _branch(self, branch: If) -> None:
        condition = self._expressions.code(branch.condition)
        sides = [
            (block, {key: pair[k] for key, pair in branch.results.items()})
            for k, block in enumerate(branch.blocks())
            if block or branch.results
        ]
        if not branch.taken and not branch.results:
            condition = syntax.unary("!", condition, syntax.TRUTH)
        for value in branch.results:
            self._declare(value)
        for number, (block, results) in enumerate(sides):
            if number:
                self._lines.pop()
                self._location = None
            with self._braces("} else" if number else f"if ({condition.text})"):
                self._block(block)
                self._assign(results)

    def _invoke(self, call: Invoke) -> None:
        if isinstance(call.callee, str):
            arguments = [self._as(x, self._type(x)).text for x in call.arguments]
            name = "".join(self._variable(x, default="memory") for x in call.results)
            for line in self._file.service(call, arguments, name):
                self._line(line)
            return
        name, leading = self._file.callee(call.callee)
        codes = [Code(text, syntax.INT) for text in leading]
        codes += [
            self._as(x, self._type(y)) for x, y in zip(call.arguments, call.callee.parameters)
        ]
        for value in call.results[1:]:
            type_ = signed_type(value.scalar)
            self._line(f"{type_.name} {self._variable(value, type_)};")
            codes.append(syntax.unary("&", self._codes[value], type_))
        first = call.results[0] if call.results else None
        code = syntax.call(name, codes, signed_type(first.scalar) if first else syntax.INT)
        if first is not None and self._folding.is_used(first):
            self._define(first, code)
        else:
            self._line(f"{code.text};")


def _declared(type_: CType, name: str) -> str:
    return type_.name + " " * (not type_.name.endswith("*")) + name


def _assignment(target: str, code: Code) -> str:
    """With `+=` where the value is the target plus one term."""
    if code.last_term and code.text == f"{target} {code.last_term}":
        return f"{target} {code.last_term[0]}={code.last_term[1:]};"
    return f"{target} = {code.text};"
