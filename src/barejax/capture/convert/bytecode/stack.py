"""The effect of each instruction on a symbolic stack: one statement for each value computed."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from barejax.capture.convert.bytecode import nodes
from barejax.capture.convert.bytecode.nodes import (
    Position,
    Unrecoverable,
    assign,
    load,
    make,
    mark,
    store,
)
from barejax.capture.convert.syntax import parse

_BINARY: dict[str, type[ast.operator]] = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "//": ast.FloorDiv, "%": ast.Mod,
    "**": ast.Pow, "@": ast.MatMult, "<<": ast.LShift, ">>": ast.RShift, "&": ast.BitAnd,
    "|": ast.BitOr, "^": ast.BitXor,
}  # fmt: skip
_UNARY: dict[str, type[ast.unaryop]] = {
    "not": ast.Not, "-": ast.USub, "+": ast.UAdd, "~": ast.Invert,
}  # fmt: skip
_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "<": ast.Lt, "<=": ast.LtE, "==": ast.Eq, "!=": ast.NotEq, ">": ast.Gt, ">=": ast.GtE,
    "is": ast.Is, "is not": ast.IsNot, "in": ast.In, "not in": ast.NotIn,
}  # fmt: skip
_FUNCTION_OPERANDS = {1: "defaults", 2: "keyword_defaults", 4: "annotations", 8: None}
_SEQUENCE_FLAG, _MAPPING_FLAG = 1 << 5, 1 << 6  # The type flags that `match` tests.

# Slots that hold no value of the user's.
NULL = object()  # Beside a callable.
HIDDEN = object()  # The outer value of an inlined comprehension's variable.
EXIT = object()  # A context manager's `__exit__`, which the `with` statement calls.
OPAQUE = object()  # Only ever popped.


@dataclass(frozen=True, eq=False)
class Literal:
    value: Any
    position: Position


@dataclass(frozen=True)
class Imported:
    """An import that becomes a statement when it is stored."""

    module: str
    level: int
    is_from: bool
    attribute: str | None = None


class Stack:
    """Each slot is the name of a temporary, a `Literal`, an `Imported` or one of the markers."""

    def __init__(
        self, slots: list[Any], out: list[ast.stmt], names: Iterator[str], position: Position
    ) -> None:
        self.slots = slots
        self.out = out
        self.names = names
        self.position = position
        self._keywords: tuple[str, ...] = ()

    def expression(self, slot: Any) -> ast.expr:
        if isinstance(slot, Literal):
            return nodes.place(ast.Constant(slot.value), slot.position)
        if isinstance(slot, str):
            return load(slot)
        raise Unrecoverable("a value here cannot be traced back to an expression", self.position)

    def take(self) -> ast.expr:
        return self.expression(self.slots.pop())

    def take_many(self, count: int) -> list[ast.expr]:
        return [self.take() for _ in range(count)][::-1]

    def emit(self, statement: ast.stmt) -> None:
        self.out.append(nodes.place(statement, self.position))

    def push(self, value: ast.expr) -> None:
        self.emit(assign(self.push_target(), value))

    def push_target(self) -> ast.Name:
        self.slots.append(next(self.names))
        return store(self.slots[-1])

    def unsupported(self, what: str) -> None:
        raise Unrecoverable(f"it contains {what}", self.position)

    # Moving values about.

    def nop(self, _: None) -> None:
        pass

    def pop(self, _: None) -> None:
        self.slots.pop()

    def copy(self, depth: int) -> None:
        if depth == 1 and isinstance(self.slots[-1], Literal):  # Keeps `(x := 1)` an expression.
            self.push(self.take())
        self.slots.append(self.slots[-depth])

    def swap(self, depth: int) -> None:
        self.slots[-1], self.slots[-depth] = self.slots[-depth], self.slots[-1]

    def null(self, _: None) -> None:
        self.slots.append(NULL)

    def constant(self, value: Any) -> None:
        self.slots.append(Literal(value, self.position))

    def iterate(self, _: None) -> None:
        # The statement keeps the start of a `for` apart from the start of a loop around it.
        self.push(self.take())

    # Variables, attributes and items.

    def load(self, name: str) -> None:
        self.push(load(name))

    def store(self, name: str) -> None:
        slot = self.slots.pop()
        if isinstance(slot, Imported):
            self.emit(_import_statement(slot, name))
        elif slot is not HIDDEN:
            self.emit(assign(store(name), self.expression(slot)))

    def delete(self, name: str) -> None:
        self.emit(ast.Delete([ast.Name(name, ast.Del())]))

    load_global, store_global, delete_global = load, store, delete

    def hide_variable(self, _: str) -> None:
        self.slots.append(HIDDEN)

    def load_attribute(self, name: str) -> None:
        self.push(ast.Attribute(self.take(), name, ast.Load()))

    def store_attribute(self, name: str) -> None:
        self.emit(assign(ast.Attribute(self.take(), name, ast.Store()), self.take()))

    def delete_attribute(self, name: str) -> None:
        self.emit(ast.Delete([ast.Attribute(self.take(), name, ast.Del())]))

    def load_super(self, name: str) -> None:
        function, *arguments = self.take_many(3)
        self.push(ast.Attribute(ast.Call(function, arguments, []), name, ast.Load()))

    def _item(self, context: ast.expr_context, sliced: bool = False) -> ast.Subscript:
        index = self._slice(2) if sliced else self.take()
        return ast.Subscript(self.take(), index, context)

    def _slice(self, count: int) -> ast.expr:
        bounds = self.take_many(count)
        return ast.Slice(*(None if getattr(b, "value", b) is None else b for b in bounds))

    def load_item(self, _: None) -> None:
        self.push(self._item(ast.Load()))

    def store_item(self, _: None) -> None:
        self.emit(assign(self._item(ast.Store()), self.take()))

    def delete_item(self, _: None) -> None:
        self.emit(ast.Delete([self._item(ast.Del())]))

    def load_slice(self, _: None) -> None:
        self.push(self._item(ast.Load(), sliced=True))

    def store_slice(self, _: None) -> None:
        self.emit(assign(self._item(ast.Store(), sliced=True), self.take()))

    def unpack(self, count: int, starred: int | None = None) -> None:
        value = self.take()
        targets: list[ast.expr] = [self.push_target() for _ in range(count)]
        targets.reverse()
        if starred is not None:
            targets[starred] = ast.Starred(targets[starred], ast.Store())
        self.emit(assign(ast.Tuple(targets, ast.Store()), value))

    def unpack_starred(self, counts: int) -> None:
        after, before = divmod(counts, 256)
        self.unpack(before + 1 + after, starred=before)

    def import_module(self, module: str) -> None:
        names, level = self.slots.pop(), self.slots.pop()
        self.slots.append(Imported(module, level.value, names.value is not None))

    def import_from(self, name: str) -> None:
        self.slots.append(replace(self.slots[-1], attribute=name))

    # Operators.

    def unary(self, symbol: str) -> None:
        self.push(ast.UnaryOp(_UNARY[symbol](), self.take()))

    def truth(self, _: None) -> None:
        self.unary("not")
        self.unary("not")

    def binary(self, symbol: str) -> None:
        left, right = self.take_many(2)
        kind = nodes.InPlace if symbol.endswith("=") else ast.BinOp
        self.push(make(kind, left=left, op=_BINARY[symbol.removesuffix("=")](), right=right))

    def compare(self, symbol: str) -> None:
        left, right = self.take_many(2)
        self.push(ast.Compare(left, [_COMPARISONS[symbol]()], [right]))

    # Displays. One that grows becomes a new display that starts with the "spliced" old one.

    def build_tuple(self, count: int) -> None:
        self.push(ast.Tuple(self.take_many(count), ast.Load()))

    def build_list(self, count: int) -> None:
        self.push(ast.List(self.take_many(count), ast.Load()))

    def build_set(self, count: int) -> None:
        self.push(ast.Set(self.take_many(count)))

    def build_dict(self, count: int) -> None:
        items = self.take_many(2 * count)
        self.push(ast.Dict([*items[::2]], items[1::2]))

    def build_record(self, count: int) -> None:
        keys = self.slots.pop().value
        self.push(ast.Dict([ast.Constant(key) for key in keys], self.take_many(count)))

    def build_slice(self, count: int) -> None:
        self.push(self._slice(count))

    def _spliced(self) -> ast.expr:
        return mark(ast.Starred(self.take(), ast.Load()), "spliced")

    def _grow(self, kind: type[ast.List | ast.Set], depth: int, element: ast.expr) -> None:
        if depth > 1:
            self._produce(self.expression(self.slots[-depth]), [element])
        else:
            self.push(make(kind, elts=[self._spliced(), element], ctx=ast.Load()))

    def _produce(self, into: ast.expr | None, element: list[ast.expr]) -> None:
        self.emit(make(nodes.Produce, into=into, element=element, generators=[]))

    def list_to_tuple(self, _: None) -> None:
        self.push(ast.Tuple([self._spliced()], ast.Load()))

    def list_append(self, depth: int) -> None:
        self._grow(ast.List, depth, self.take())

    def list_extend(self, depth: int) -> None:
        self._grow(ast.List, depth, ast.Starred(self.take(), ast.Load()))

    def set_add(self, depth: int) -> None:
        self._grow(ast.Set, depth, self.take())

    def set_update(self, depth: int) -> None:
        self._grow(ast.Set, depth, ast.Starred(self.take(), ast.Load()))

    def dict_add(self, depth: int) -> None:
        key, value = self.take_many(2)
        if depth > 1:
            self._produce(self.expression(self.slots[-depth]), [key, value])
        else:
            self.push(mark(ast.Dict([None, key], [self.take(), value]), "growing"))

    def dict_update(self, depth: int) -> None:
        update = self.take()
        self.swap(depth)
        self.push(mark(ast.Dict([None, None], [self.take(), update]), "growing"))
        self.swap(depth)

    def format(self, how: tuple[int, bool]) -> None:
        conversion, has_spec = how
        spec = _joined([self.take()]) if has_spec else None
        self.push(ast.JoinedStr([ast.FormattedValue(self.take(), conversion, spec)]))

    def build_string(self, count: int) -> None:
        self.push(_joined(self.take_many(count)))

    # Calls and functions.

    def keywords(self, _: None) -> None:
        self._keywords = self.slots.pop().value

    def _callee_and_arguments(self, count: int) -> list[Any]:
        slots = [self.slots.pop() for _ in range(count + 2)]
        return [slot for slot in reversed(slots) if slot is not NULL]

    def call(self, count: int) -> None:
        slots = self._callee_and_arguments(count)
        if slots[0] is EXIT:
            self.slots.append(OPAQUE)
            return
        function, *arguments = map(self.expression, slots)
        split = len(arguments) - len(self._keywords)
        keywords = [ast.keyword(*pair) for pair in zip(self._keywords, arguments[split:])]
        self._keywords = ()
        self.push(ast.Call(function, arguments[:split], keywords))

    def call_starred(self, flags: int) -> None:
        keywords = [mark(ast.keyword(None, self.take()), "spliced")] if flags & 1 else []
        arguments = [self._spliced()]
        self.push(ast.Call(self.expression(self._callee_and_arguments(0)[0]), arguments, keywords))

    def make_function(self, flags: int) -> None:
        self.push(make(nodes.Function, code=self.slots.pop().value))
        for flag in (8, 4, 2, 1):
            if flags & flag:
                self.function_attribute(flag)

    def function_attribute(self, flag: int) -> None:
        self.swap(2)
        operand = self.take()
        made: Any = self.out[-1]
        if name := _FUNCTION_OPERANDS[flag]:
            setattr(made.value, name, nodes.place(operand, self.position))
            return
        # The tuple of cells, and the load of each, say nothing that scoping does not.
        cells: Any = self.out[-2]
        del self.out[-2 - len(cells.value.elts) : -1]

    def yield_(self, _: int | None) -> None:
        self.push(ast.Yield(self.take()))

    def yield_element(self, _: int | None) -> None:
        self._produce(None, [self.take()])
        self.slots.append(OPAQUE)

    def yield_from(self, _: None) -> None:
        self.push(ast.YieldFrom(self.take()))

    # Exceptions.

    def assertion_error(self, _: None) -> None:
        self.push(mark(load("AssertionError"), "assertion"))

    def catch(self, _: None) -> None:
        self.slots.insert(-1, OPAQUE)

    def match_exception(self, _: None) -> None:
        kind = self.take()
        test = ast.Call(load("isinstance"), [self.expression(self.slots[-1]), kind], [])
        self.push(mark(test, "except"))

    # Structural patterns. Those on values are plain comparisons already.

    def _from_template(self, template: str, count: int) -> None:
        """Pushes `template`, in which `_0`, `_1`, ... are the top `count` slots, left in place."""
        tree = parse(template).body[0].value  # type: ignore[attr-defined]
        operands = {f"_{index}": slot for index, slot in enumerate(self.slots[-count:])}
        key = next(self.names)
        for parent in list(ast.walk(tree)):
            for name in Position._fields:
                vars(parent).pop(name, None)
            for child in ast.iter_child_nodes(parent):
                if isinstance(child, ast.Name) and child.id == "key":
                    child.id = key
                elif isinstance(child, ast.Name):
                    nodes.replace_child(parent, child, self.expression(operands[child.id]))
        self.push(tree)

    def match_sequence(self, _: None) -> None:
        self._from_template(f"_0.__class__.__flags__ & {_SEQUENCE_FLAG}", 1)

    def match_mapping(self, _: None) -> None:
        self._from_template(f"_0.__class__.__flags__ & {_MAPPING_FLAG}", 1)

    def length(self, _: None) -> None:
        self._from_template("_0.__len__()", 1)

    def match_keys(self, _: None) -> None:
        missing = "[key for key in _1 if key not in _0]"
        self._from_template(f"None if {missing} else [_0[key] for key in _1]", 2)

    def match_class(self, positional: int) -> None:
        attributes = list(self.slots.pop().value)
        subject, kind = self.take_many(2)
        names = [next(self.names) for _ in range(positional + len(attributes))]
        parts: list[ast.pattern] = [ast.MatchAs(None, name) for name in names]
        pattern = ast.MatchClass(kind, parts[:positional], attributes, parts[positional:])
        result = self.push_target().id
        found = assign(store(result), ast.Tuple([load(name) for name in names], ast.Load()))
        self.emit(assign(store(result), ast.Constant(None)))
        self.emit(ast.Match(subject, [ast.match_case(pattern, None, [found])]))


def _joined(strings: list[ast.expr]) -> ast.JoinedStr:
    return ast.JoinedStr([mark(ast.FormattedValue(s, -1, None), "spliced") for s in strings])


def _import_statement(imported: Imported, name: str) -> ast.stmt:
    if imported.is_from and imported.attribute:
        alias = ast.alias(imported.attribute, None if name == imported.attribute else name)
        return ast.ImportFrom(imported.module or None, [alias], imported.level)
    binds_package = imported.attribute is None and name == imported.module.partition(".")[0]
    return ast.Import([ast.alias(imported.module, None if binds_package else name)])
