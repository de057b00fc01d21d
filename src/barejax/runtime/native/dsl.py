"""A very small systems language, embedded in Python, that writes LLVM IR.

Its one type is the 64-bit `Word`, which stands for an integer or an address. The C calling
conventions of our hosts pass both alike, so C functions need no prototypes:

    @function
    def total(items: Word, count: Word) -> Word:
        result = Variable(0)
        with counting(count) as i:
            result.set(result + items[i])
        return result

A body runs once, to emit its instructions. Python's own `if` and `for` act at that time. They
are written as text, since a first call waits for them and `llvmlite.ir` takes 8 times as long.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

WORD_BYTES = 8
_WORD, _BIT = "i64", "i1"


class _TypedValue(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class _Emitting(threading.local):
    triple: str
    globals: dict[str, str]  # The text of each, by name.
    numbers: Iterator[int]
    slots: list[str]  # The `alloca`s of the present function, and then its other lines.
    lines: list[str]


_now = _Emitting()


def _do(instruction: str) -> None:
    _now.lines.append(instruction)


def _value(kind: str, instruction: str) -> _TypedValue:
    name = f"%v{next(_now.numbers)}"
    _do(f"{name} = {instruction}")
    return _TypedValue(kind, name)


def _cast(how: str, value: _TypedValue, kind: str) -> _TypedValue:
    return _value(kind, f"{how} {value} to {kind}")


def _word(operand: "Word | int") -> _TypedValue:
    value = operand.read() if isinstance(operand, Word) else _TypedValue(_WORD, str(int(operand)))
    return value if value.type == _WORD else _cast("zext", value, _WORD)


def _truth(operand: "Word") -> _TypedValue:
    value = operand.read()
    return _value(_BIT, f"icmp ne {value}, 0") if value.type == _WORD else value


def _arithmetic(name: str) -> Callable[[Any, Any], "Word"]:
    return lambda a, b: Word(_value(_WORD, f"{name} {_word(a)}, {_word(b).name}"))


def _comparison(relation: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: Word(_value(_BIT, f"icmp {relation} {_word(a)}, {_word(b).name}"))


class Word:
    """A signed integer, or an address, in which case `word[i]` is the i-th word there."""

    def __init__(self, value: _TypedValue) -> None:
        self._value = value

    def read(self) -> _TypedValue:
        return self._value

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __and__, __or__ = _arithmetic("and"), _arithmetic("or")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("slt", "sle", "sgt", "sge"))
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")

    def __bool__(self) -> bool:
        raise TypeError("a Word has no value yet: use `with when(word):`")

    def _pointer(self) -> _TypedValue:
        return _cast("inttoptr", _word(self), "ptr")

    def _element(self, index: "Word | int", element: str = _WORD) -> _TypedValue:
        return _value("ptr", f"getelementptr {element}, {self._pointer()}, {_word(index)}")

    def _store(self, index: "Word | int", value: _TypedValue) -> None:
        _do(f"store {value}, {self._element(index, value.type)}")

    def _call(self, *arguments: _TypedValue) -> "Word":
        listed = ", ".join(map(str, arguments))
        return Word(_value(_WORD, f"call {_WORD} {self._pointer().name}({listed})"))

    def _update(self, how: str, operand: "Word | int") -> "Word":
        return Word(_value(_WORD, f"atomicrmw {how} {self._pointer()}, {_word(operand)} seq_cst"))

    def __getitem__(self, index: "Word | int") -> "Word":
        return Word(_value(_WORD, f"load {_WORD}, {self._element(index)}"))

    def __setitem__(self, index: "Word | int", value: "Word | int") -> None:
        self._store(index, _word(value))

    def __call__(self, *arguments: "Word | int") -> "Word":
        """Calls the function at this address."""
        return self._call(*map(_word, arguments))

    def call_with_double(self, bits: "Word") -> "Word":
        """Calls the function at this address, whose one parameter is a C `double`."""
        return self._call(_cast("bitcast", _word(bits), "double"))

    def low(self, bits: int = 32) -> "Word":
        """The signed integer in the low bits: the value of a C function that returns `int`."""
        return Word(_cast("sext", _cast("trunc", _word(self), f"i{bits}"), _WORD))

    def store_int32(self, index: "Word", value: "Word") -> None:
        self._store(index, _cast("trunc", _word(value), "i32"))

    def store_float32(self, index: "Word", float64_bits: "Word") -> None:
        wide = _cast("bitcast", _word(float64_bits), "double")
        self._store(index, _cast("fptrunc", wide, "float"))

    def atomic_load(self) -> "Word":
        load = f"load atomic {_WORD}, {self._pointer()} seq_cst, align {WORD_BYTES}"
        return Word(_value(_WORD, load))

    def atomic_add(self, amount: "Word | int") -> "Word":
        """Returns the earlier value, as `exchange` does."""
        return self._update("add", amount)

    def exchange(self, new: "Word | int") -> "Word":
        return self._update("xchg", new)

    def replace(self, old: "Word | int", new: "Word | int") -> "Word":
        """Atomically stores `new` here if `old` is here, and tells whether it did."""
        attempt = f"cmpxchg {self._pointer()}, {_word(old)}, {_word(new)} seq_cst seq_cst"
        outcome = _value(f"{{ {_WORD}, {_BIT} }}", attempt)
        return Word(_value(_BIT, f"extractvalue {outcome}, 1"))


def _allocate(words: int) -> _TypedValue:
    name = f"%v{next(_now.numbers)}"
    _now.slots.append(f"{name} = alloca {_WORD}, i32 {words}")
    return _TypedValue("ptr", name)


class Variable(Word):
    def __init__(self, initial: Word | int) -> None:
        self._slot = _allocate(1)
        self.set(initial)

    def read(self) -> _TypedValue:
        return _value(_WORD, f"load {_WORD}, {self._slot}")

    def set(self, value: Word | int) -> None:
        _do(f"store {_word(value)}, {self._slot}")


def constant(value: int) -> Word:
    return Word(_word(value))


def stack(words: int) -> Word:
    """The address of uninitialised memory that lasts until the function returns."""
    return Word(_cast("ptrtoint", _allocate(words), _WORD))


class Record(Word):
    """The address of a C struct of words. A subclass annotates one attribute for each."""

    FIELDS: ClassVar[tuple[str, ...]]
    BYTES: ClassVar[int]

    def __init_subclass__(cls) -> None:
        def field(index: int) -> property:
            return property(lambda at: at[index], lambda at, new: at.__setitem__(index, new))

        cls.FIELDS = tuple(cls.__annotations__)
        cls.BYTES = len(cls.FIELDS) * WORD_BYTES
        for index, name in enumerate(cls.FIELDS):
            setattr(cls, name, field(index))

    def __init__(self, address: Word) -> None:
        super().__init__(_word(address))

    @classmethod
    def at(cls, array: Word, index: Word) -> Self:
        return cls(array + index * cls.BYTES)

    @classmethod
    def pack(cls, **fields: int) -> list[int]:
        """The words of one such struct, for Python to lay out. Fields not given are zero."""
        assert set(fields) <= set(cls.FIELDS)
        return [fields.get(name, 0) for name in cls.FIELDS]

    def address_of(self, field: str) -> Word:
        return self + self.FIELDS.index(field) * WORD_BYTES


def select(condition: Word, if_true: Word | int, if_false: Word | int) -> Word:
    return Word(_value(_WORD, f"select {_truth(condition)}, {_word(if_true)}, {_word(if_false)}"))


def _label() -> str:
    return f"b{next(_now.numbers)}"


def _enter_if(truth: _TypedValue, otherwise: str) -> None:
    body = _label()
    _do(f"br {truth}, label %{body}, label %{otherwise}\n{body}:")


@contextlib.contextmanager
def when(condition: Word) -> Iterator[None]:
    after = _label()
    _enter_if(_truth(condition), after)
    yield
    if not _now.lines[-1].startswith("ret "):
        _do(f"br label %{after}")
    _do(f"{after}:")


@contextlib.contextmanager
def looping(condition: Callable[[], Word] | None = None) -> Iterator[None]:
    """A `while` loop. With no condition, only `leave` ends it."""
    test, after = _label(), _label()
    _do(f"br label %{test}\n{test}:")
    _enter_if(_truth(condition()) if condition else _TypedValue(_BIT, "true"), after)
    yield
    _do(f"br label %{test}\n{after}:")


@contextlib.contextmanager
def counting(stop: Word | int, start: Word | int = 0) -> Iterator[Word]:
    counter = Variable(start)
    with looping(lambda: counter < stop):
        index = Word(counter.read())
        yield index
        counter.set(index + 1)


def leave(result: Word | int = 0) -> None:
    """Returns from the function. It must end a `when` block."""
    _do(f"ret {_word(result)}")


def leave_if(condition: Word, result: Word | int = 0) -> None:
    with when(condition):
        leave(result)


def spin_hint() -> None:
    """Tells the processor that this is a busy wait."""
    if _now.triple.startswith("x86_64"):
        _now.globals["llvm.x86.sse2.pause"] = "declare void @llvm.x86.sse2.pause()"
        _do("call void @llvm.x86.sse2.pause()")


class Symbol(Word):
    """The address of a function or variable that the loader finds by name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _text(self) -> str:
        return f"@{self.name} = external global {_WORD}"

    def read(self) -> _TypedValue:
        if self.name not in _now.globals:
            _now.globals[self.name] = ""  # A function may call itself.
            _now.globals[self.name] = self._text()
        return _TypedValue(_WORD, f"ptrtoint (ptr @{self.name} to {_WORD})")


class _Process:
    def __getattr__(self, name: str) -> Symbol:
        return Symbol(name)


c = _Process()  # `c.free(address)` calls a function of CPython or of the C library.


class NativeFunction(Symbol):
    """A function of ours. It is emitted into each module that uses it, when it is first used."""

    def __init__(self, body: Callable[..., Word | int | None]) -> None:
        super().__init__(f"barejax_{body.__name__}")
        self._body = body

    def _text(self) -> str:
        code = self._body.__code__
        kinds = [self._body.__annotations__[name] for name in code.co_varnames[: code.co_argcount]]
        values = [_TypedValue(_WORD, f"%p{k}") for k in range(len(kinds))]
        outer = _now.slots, _now.lines
        _now.slots, _now.lines = [], []
        result = self._body(*(k(v) if k is Word else k(Word(v)) for k, v in zip(kinds, values)))
        leave(0 if result is None else result)
        lines, (_now.slots, _now.lines) = [*_now.slots, *_now.lines], outer
        head = f"define {_WORD} @{self.name}({', '.join(map(str, values))}) {{"
        return "\n".join([head, *lines, "}"])


function = NativeFunction


def module_text(triple: str, functions: tuple[NativeFunction, ...]) -> str:
    """LLVM IR that defines `functions` and those that they use."""
    _now.triple, _now.globals, _now.numbers = triple, {}, itertools.count()
    _now.slots, _now.lines = [], []
    for exported in functions:
        exported.read()
    return "\n".join([f'target triple = "{triple}"', *_now.globals.values()])
