"""Random NumPy programs on integers of up to 32 bits, with loops, branches, stores and failures."""

import random
import warnings

import numpy as np

DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
_SCALAR_OPERATORS = ("+", "-", "*", "&", "|", "^", "+", "-")
_ORDERS = ("<", "<=", ">", ">=", "==", "!=")


class _Writer:
    """`a` and `b` are vectors of `n` items, `m` has `rows` of them, and `s` and `t` are numbers."""

    def __init__(self, seed):
        self.random = random.Random(f"integers {seed}")
        self.dtype = self.random.choice(DTYPES)
        self.n, self.rows = self.random.choice((3, 8, 10, 13, 16)), self.random.randint(1, 7)
        self.counters = []

    def pick(self, *makers):
        maker = self.random.choice(makers)
        return maker() if callable(maker) else maker

    def index(self, size=None):
        size = size or self.n
        constant, computed = str(self.random.randrange(-size, size)), f"int(s) % {size}"
        counted = [f"({x} + {self.random.randint(0, 3)}) % {size}" for x in self.counters]
        return self.pick(constant, computed, *counted, *(self.counters if size == self.n else ()))

    def number(self, depth=2):
        if not depth:
            return self.pick(
                "s",
                "t",
                lambda: f"T({self.random.randint(0, 127)})",
                lambda: f"{self.random.choice('abuK')}[{self.index()}]",
                lambda: f"m[{self.index(self.rows)}, {self.index()}]",
            )
        x, y = self.number(depth - 1), self.number(self.random.randrange(depth))
        shift = self.random.randint(0, 40)
        return self.pick(
            *(f"({x} {symbol} {y})" for symbol in _SCALAR_OPERATORS),
            f"({x} {self.pick('//', '%')} {self.pick(f'({y} | T(1))', 'T(7)', 'T(16)', 'T(10)')})",
            f"({x} {self.pick('<<', '>>')} {self.pick(f'({y} & T(7))', 'T(3)')})",
            f"{self.pick('min', 'max')}({x}, {y})",
            f"{self.pick('abs', '~', '-')}({x})",
            f"{x}.astype(np.{self.pick(*DTYPES)}).astype(T)",
            f"(({x}.astype(np.int64) * {y}.astype(np.int64)) >> {shift}).astype(T)",
            lambda: f"({x} if {self.condition(0)} else {y})",
            lambda: (
                f"{self.vector(depth - 1)}.{self.pick('sum', 'max', 'min', 'argmax')}().astype(T)"
            ),
            lambda: f"({self.vector(0)} @ {self.vector(0)})",
        )

    def vector(self, depth=2):
        if not depth:
            return self.pick(*"abuK", "a[::-1]", lambda: f"m[{self.index(self.rows)}]")
        x, y = self.vector(depth - 1), self.vector(0)
        return self.pick(
            lambda: f"({x} {self.random.choice(_SCALAR_OPERATORS)} {self.pick(y, self.number(0))})",
            f"np.where({x} {self.random.choice(_ORDERS)} {y}, {x}, T(5))",
            f"np.{self.pick('maximum', 'minimum')}({x}, {y})",
            f"((m @ {x}) @ m)",
            f"({x} @ W)",
            f"np.roll({x}, {self.random.randint(-3, 3)})",
            f"np.cumsum({x}, dtype=T)",
            f"np.sort({x})",
            f"{y}[{x} % {self.n}]",
            f"np.bitwise_count({x}).astype(T)",
        )

    def condition(self, depth=1):
        test = f"{self.number(depth)} {self.random.choice(_ORDERS)} {self.number(0)}"
        if self.random.random() < 0.2:
            return f"{test} {self.pick('and', 'or')} {self.condition(0)}"
        return test

    def block(self, depth):
        lines = [x for _ in range(self.random.randint(1, 3)) for x in self.statement(depth)]
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        self.counters.append(counter := "ijk"[len(self.counters)])
        n = self.n
        span = self.pick(n, f"1, {n}", f"{n - 1}, -1, -1", f"0, {n}, 3", f"int(t) % {n}")
        leave = [f"    if {self.condition(0)}:", f"        {self.pick('break', 'continue')}"]
        lines = [f"for {counter} in range({span}):", *leave * (self.random.random() < 0.2)]
        lines += self.block(depth - 1)
        self.counters.pop()
        return lines

    def while_loop(self, depth):
        fuel = f"fuel{depth}"
        start = f"while {fuel} and ({self.condition(0)}):"
        return [f"{fuel} = a[0] & T(7)", start, f"    {fuel} -= T(1)", *self.block(depth - 1)]

    def statement(self, depth):
        assign = self.pick("=", "+=", "^=")
        simple = (
            lambda: [f"{self.pick('s', 't')} {assign} {self.number()}"],
            lambda: [f"{self.pick('a', 'u')}[{self.index()}] {assign} {self.number()}"],
            lambda: [f"s += {self.number(0)} * {self.number(0)}"],
            lambda: [f"u[:] {assign} {self.vector(self.random.randint(0, 2))}"],
            lambda: [f"u = {self.vector(1)} + T(1)"],
            lambda: [self.pick("u[1:] += a[:-1]", "a[:-1] = a[1:]", "u[1:] += u[:-1]")],
            lambda: [
                f"assert (b[0] ^ {self.number(0)}) % T(23), 'number {self.random.randrange(1000)}'"
            ],
        )
        nested = (
            lambda: self.loop(depth),
            lambda: self.loop(depth),
            lambda: self.while_loop(depth),
            lambda: [f"if {self.condition()}:", *self.block(depth - 1)],
            lambda: [f"if {self.condition()}:", *self.block(depth - 1), "else:", *self.block(0)],
        )
        return self.pick(*simple, *nested * (2 if depth else 0))


def generate(seed):
    """The source of `program`, and the arguments of four calls."""
    writer, draw = _Writer(seed), np.random.default_rng(seed)
    info, n = np.iinfo(writer.dtype), writer.n

    def array(*shape):
        low, high = (info.min, info.max) if draw.random() < 0.6 else (0, 9)
        return draw.integers(low, high, shape, writer.dtype, endpoint=True)

    lines = ["import numpy as np", f"T = np.{writer.dtype}"]
    lines += [f"K = np.array({array(n).tolist()}, T)", f"W = np.array({array(n, n).tolist()}, T)"]
    lines += ["def program(a, b, m, s, t):", "    a, u = a.copy(), b.copy()"]
    lines += [*writer.block(2), *writer.block(2), "    return a, u, s, t"]
    calls = [
        (array(n), array(n), array(writer.rows, n), array()[()], array()[()]) for _ in range(4)
    ]
    return "\n".join(lines) + "\n", calls


def in_numpy(function, arguments):
    """The results, or the message of the assertion that fails."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*arguments)
        except AssertionError as error:
            return str(error)
